"""The coverage reader that parses gcc's files itself."""

import pickle
import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from tracestore.engine.bundles.gcov.counters import COUNTER_BYTES, CounterReader, Integers, integers
from tracestore.engine.bundles.gcov.flow import Flow
from tracestore.engine.bundles.gcov.lines import BlockGraph, BranchLine
from tracestore.engine.bundles.gcov.notes import Notes
from tracestore.engine.bundles.gcov.sources import SourceFiles, as_gcov_spells, as_lcov_spells
from tracestore.engine.bundles.gcov.unreached import UnreachedLines
from tracestore.engine.bundles.programs.build import not_linked


class DirectReader:
    """A `CoverageReader` that works out the branches once, so that each case costs only a few array operations."""

    notice: str | None = None

    def __init__(self, objects: Mapping[str, Notes], sources: SourceFiles) -> None:
        self.versions: dict[str, str | None] = {"lcov": None, "gcov": None}
        self._readers: dict[str, CounterReader] = {}
        self._size = 0
        for name, notes in objects.items():
            self._readers[name] = CounterReader(name, notes, self._size)
            self._size = self._readers[name].stop
        self._flow = Flow(list(objects.values()))

        graph = BlockGraph()
        named = [pair for notes in objects.values() for pair in _reported_lines(graph, notes, sources)]
        lines = [line for _, line in named]
        self._unreached = UnreachedLines(graph, lines)

        keys = [f"{name}:{line.number}:0:{branch}" for name, line in named for branch in range(len(line.branches))]
        self.keys: Sequence[str] = tuple(sorted(set(keys)))
        places = {key: place for place, key in enumerate(self.keys)}
        # By branch. Several have one key where objects share a header, or functions a line.
        self._keys = integers(map(places.__getitem__, keys))
        self._arcs = integers(arc for line in lines for arc in line.branches)
        self._lines = np.repeat(np.arange(len(lines)), integers(len(line.branches) for line in lines))

    def counts(self, counter_files: Mapping[str, bytes]) -> Integers:
        counts = np.zeros(len(self.keys), np.int64)
        counters = np.zeros(self._size // COUNTER_BYTES + 1, "<i8")
        buffer = counters.data.cast("B")
        for name, data in counter_files.items():
            if name not in self._readers:
                raise not_linked(name)
            self._readers[name].read(data, buffer)
        arcs = self._flow.solve(counters)
        branches = arcs.take(self._arcs)
        if arcs.min(initial=0) < 0 and (unreached := self._unreached.find(arcs)):
            branches[np.isin(self._lines, unreached)] = 0
        np.add.at(counts, self._keys, branches)
        return counts

    def __getstate__(self) -> bytes:
        """Its state, compressed: indices and keys shrink tenfold, and a reader is sent to every shard."""
        return zlib.compress(pickle.dumps(vars(self)), 1)

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(zlib.decompress(state)))


def _reported_lines(graph: BlockGraph, notes: Notes, sources: SourceFiles) -> list[tuple[str, BranchLine]]:
    """Add an object to the graph, and give the lines that lcov would report, each with the name of its file."""
    spellings = {spelling: as_gcov_spells(spelling) for spelling in notes.sources}
    paths = {spelling: as_lcov_spells(spelling, notes.directory) for spelling in spellings.values()}
    # Where an object spells a file both in full and in another way, lcov loses what goes by the full path.
    lost = {path for spelling, path in paths.items() if spelling != path}
    files = {spelling: sources.add(path) for spelling, path in paths.items() if spelling not in lost}
    return [
        (file.name, line)
        for line in graph.add(notes, spellings)
        if (file := files.get(line.source)) and line.number not in file.excluded
    ]
