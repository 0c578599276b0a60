"""Which arcs gcov reports as the branches of which line."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from tracestore.engine.bundles.gcov.notes import ENTRY, FAKE, FALLS_THROUGH, Arc, CompiledFunction, Notes


@dataclass(slots=True)
class BranchLine:
    """One entry in gcov's report. Functions that start on one line, as a template's instances do, have one each."""

    source: str
    number: int
    branches: list[int] = field(default_factory=list)
    """Its arcs, in the order that numbers them."""
    blocks: list[int] = field(default_factory=list)
    """The blocks that end on this line."""
    ordinary_blocks: list[int] = field(default_factory=list)
    """The blocks with any code on this line, unless only an exception leads to them."""


class BlockGraph:
    """The blocks and arcs of a whole program, numbered through all the functions of all the objects, in order."""

    def __init__(self) -> None:
        self.arcs: list[Arc] = []
        self.leaving: list[list[int]] = []
        self.entering: list[list[int]] = []

    def add(self, notes: Notes, sources: Mapping[str, str]) -> list[BranchLine]:
        """Give an object's lines that have branches. `sources` says which spellings gcov takes for one file."""
        starts = Counter((sources[each.source], each.first_line) for each in notes.functions if not each.artificial)
        lines: dict[tuple[str, int, CompiledFunction | None], BranchLine] = {}
        for function in notes.functions:
            entry = self._add_arcs(function)
            if function.artificial:
                continue
            home, ordinary = sources[function.source], self._ordinary_blocks(entry)
            apart = range(function.first_line, function.last_line + 1 if starts[home, function.first_line] > 1 else 0)
            for own_number, stretches in sorted(function.stretches.items()):
                block, line = entry + own_number, None
                for spelling, numbers in stretches:
                    source = sources[spelling]
                    for number in sorted(numbers):
                        place = source, number, function if number in apart and source == home else None
                        line = lines.get(place) or lines.setdefault(place, BranchLine(source, number))
                        if block in ordinary:
                            line.ordinary_blocks.append(block)
                    # gcov takes the last block for the exit, as it once was. A stretch without lines repeats a line.
                    if line and ENTRY < own_number < function.blocks - 1:
                        line.blocks.append(block)
                        line.branches += self._branches(block)
        return [line for line in lines.values() if line.branches]

    def _add_arcs(self, function: CompiledFunction) -> int:
        entry = len(self.leaving)
        self.leaving += [[] for _ in range(function.blocks)]
        self.entering += [[] for _ in range(function.blocks)]
        for arc, (source, target, flags) in enumerate(function.arcs, len(self.arcs)):
            self.arcs.append((entry + source, entry + target, flags))
            self.leaving[entry + source].append(arc)
            self.entering[entry + target].append(arc)
        return entry

    def _branches(self, block: int) -> list[int]:
        real = [arc for arc in self.leaving[block] if not self.arcs[arc][2] & FAKE]
        return sorted(real, key=lambda arc: self.arcs[arc][1]) if len(real) > 1 else []

    def _ordinary_blocks(self, entry: int) -> range | set[int]:
        """The newest function's blocks that are reached without an exception.

        A call's ways out are throws, but for the one that falls through.
        """
        arcs = self.arcs[self.leaving[entry][0] :] if self.leaving[entry] else []
        calls = {source for source, _, flags in arcs if flags & FAKE and source != entry}
        if not any(source in calls and not flags & (FAKE | FALLS_THROUGH) for source, _, flags in arcs):
            return range(entry, len(self.leaving))
        reached, stack = {entry}, [entry]
        while stack:
            for arc in self.leaving[stack.pop()]:
                source, target, flags = self.arcs[arc]
                if target not in reached and not flags & FAKE and (flags & FALLS_THROUGH or source not in calls):
                    reached.add(target)
                    stack.append(target)
        return reached
