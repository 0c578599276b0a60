"""The coverage reader for formats that are not parsed directly: one `lcov --capture` for each case."""

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tracestore.engine.bundles.gcov.counters import Integers
from tracestore.engine.bundles.gcov.lcov_command import find_lcov
from tracestore.engine.bundles.gcov.records import Compiler
from tracestore.engine.bundles.gcov.sources import SourceFiles
from tracestore.engine.bundles.programs.build import CoverageBuild, not_linked, notes_name
from tracestore.errors import InputError

_Branch = tuple[str, int, int, int]
"""A source's path, a line, a block and a branch."""

# lcov 2 puts letters for a branch's kind before its block, and may give a text such as `2 -> 3` in place of its number.
_BRANCH = re.compile(r"BRDA:(\d+),[a-zA-Z]*(\d+),(.+),(-|-?\d+)")
_LINE = re.compile(r"DA:(\d+),.*")


class LcovReader:
    """A reader that applies exclusion markers itself, since lcov would look for moved sources in their old place."""

    def __init__(self, build: CoverageBuild, compiler: Compiler, sources: SourceFiles) -> None:
        self._build, self._tools = build, find_lcov(compiler)
        self.versions: dict[str, str | None] = {"lcov": self._tools.lcov_version, "gcov": self._tools.gcov_version}
        writer = "clang" if compiler.name == "clang" else f"gcc {compiler.major}"
        why = "as asked" if compiler.layout else f"since only gcc 11 and 12 are read directly and this is {writer}"
        self.notice: str | None = f"Coverage is measured with lcov, {why}. That takes about a second for each case."

        paths, counts = self._capture(None)
        if any(counts.values()):
            raise InputError("lcov finds branches covered before anything has run", str(build.folder))
        files = {path: sources.add(path) for path in paths}
        keys = {
            (path, line, block, branch): f"{files[path].name}:{line}:{block}:{branch}"
            for path, line, block, branch in counts
            if line not in files[path].excluded
        }
        self.keys: Sequence[str] = tuple(sorted(keys.values()))
        places = {key: place for place, key in enumerate(self.keys)}
        self._places = dict.fromkeys(counts, -1) | {branch: places[key] for branch, key in keys.items()}

    def counts(self, counter_files: Mapping[str, bytes]) -> Integers:
        counts = np.zeros(len(self.keys) + 1, np.int64)  # Excluded branches go in the last place.
        for name in counter_files:
            if name not in self._build.objects:
                raise not_linked(name)
        captured = self._capture(counter_files)[1] if counter_files else {}
        for branch, count in captured.items():
            if branch not in self._places:
                raise InputError(f"lcov reports a branch that is not in the universe: {':'.join(map(str, branch))}")
            counts[self._places[branch]] = count
        return counts[:-1]

    def _capture(self, counter_files: Mapping[str, bytes] | None) -> tuple[list[str], dict[_Branch, int]]:
        with tempfile.TemporaryDirectory(prefix="tracestore-lcov-") as temporary:
            scratch = Path(temporary).resolve()
            copy = scratch / "root" / self._build.compile_root.lstrip("/")
            try:
                self._lay_out(copy, counter_files)
            except OSError as error:
                raise InputError(f"cannot make a copy for lcov: {error.strerror}", error.filename) from None
            tracefile = self._tools.capture(copy, scratch, initial=counter_files is None)
            return _parse(tracefile.replace(f"\nSF:{scratch}/root/", "\nSF:/"))

    def _lay_out(self, copy: Path, counter_files: Mapping[str, bytes] | None) -> None:
        """Make lcov's copy of the build.

        Notes that name no working directory make lcov search upwards for the sources, so all files are linked.
        """
        for folder, _, names in os.walk(self._build.folder):
            place = copy / Path(folder).relative_to(self._build.folder)
            place.mkdir(parents=True, exist_ok=True)
            for name in names:
                if not name.endswith((".gcno", ".gcda")):
                    (place / name).symlink_to(Path(folder, name))
        for name in self._build.objects if counter_files is None else counter_files:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._build.folder / notes_name(name), copy / notes_name(name))
            if counter_files:
                (copy / name).write_bytes(counter_files[name])


def _parse(tracefile: str) -> tuple[list[str], dict[_Branch, int]]:
    lines: dict[str, set[int]] = {}
    counts: dict[_Branch, int] = {}
    listed: Counter[tuple[str, int, int]] = Counter()
    path = None
    for row in tracefile.split("\n"):
        if row.startswith("SF:"):
            path = row[3:]
            lines.setdefault(path, set())
            listed.clear()
        elif path and (found := _LINE.fullmatch(row)):
            lines[path].add(int(found[1]))
        elif path and (found := _BRANCH.fullmatch(row)):
            block = path, int(found[1]), int(found[2])
            branch = *block, int(found[3]) if found[3].isdecimal() else listed[block]
            listed[block] += 1
            counts[branch] = counts.get(branch, 0) + (0 if found[4] == "-" else int(found[4]))
        elif row.startswith(("DA:", "BRDA:")):
            raise InputError(f"lcov wrote a line that cannot be understood: {row[:200]!r}")
    if path is None or not tracefile.endswith("end_of_record\n"):
        raise InputError("lcov wrote a tracefile that is empty or cut short")
    return list(lines), {branch: count for branch, count in counts.items() if branch[1] in lines[branch[0]]}
