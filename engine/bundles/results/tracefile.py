"""A replay as an lcov tracefile. The log has branches and not lines, so only lines with branches are in it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from tracestore.engine.bundles.results.measurement import Measurement
from tracestore.events import CaseRan
from tracestore.events.branch_sets import members
from tracestore.store import Store


class _CaseCounts(Measurement):
    """A measurement that also counts the cases that covered each branch."""

    def __init__(self) -> None:
        super().__init__()
        self._base_uses: Counter[int] = Counter()
        self._changes: Counter[int] = Counter()

    def _add_set(self, case: CaseRan, base: int, bits: int) -> None:
        self._base_uses[base] += 1
        self._changes.update(members(bits & ~base))
        self._changes.subtract(members(base & ~bits))

    def cases_by_branch(self) -> list[int]:
        counts = np.zeros(self.branch_total, np.int64)
        for base, uses in self._base_uses.items():
            counts[members(base)] += uses
        return [int(count) + self._changes[place] for place, count in enumerate(counts)]


def tracefile(store: Store, run: str = "last", *, root: str | None = None) -> str:
    """A replay as the text of an lcov tracefile.

    A branch's count is the number of cases that covered it. Relative file names are put under `root`.
    """
    measured = _CaseCounts.read(store, run)
    files: defaultdict[str, defaultdict[int, list[tuple[int, int, int]]]] = defaultdict(lambda: defaultdict(list))
    for key, count in zip(measured.branches, measured.cases_by_branch(), strict=True):
        file, line, block, branch = key.rsplit(":", 3)
        files[file][int(line)].append((int(block), int(branch), count))
    prefix = f"{root.rstrip('/')}/" if root else ""
    records = (_record(file if file.startswith("/") else prefix + file, files[file]) for file in sorted(files))
    return "".join(f"{line}\n" for record in records for line in record)


def _record(file: str, lines: dict[int, list[tuple[int, int, int]]]) -> Iterator[str]:
    yield from ("TN:", f"SF:{file}")
    most = {line: max(count for _, _, count in lines[line]) for line in sorted(lines)}
    for line, reached in most.items():
        yield from (
            f"BRDA:{line},{block},{branch},{count if reached else '-'}" for block, branch, count in sorted(lines[line])
        )
    counts = [count for branches in lines.values() for _, _, count in branches]
    yield from (f"BRF:{len(counts)}", f"BRH:{sum(map(bool, counts))}")
    yield from (f"DA:{line},{count}" for line, count in most.items())
    yield from (f"LF:{len(most)}", f"LH:{sum(map(bool, most.values()))}", "end_of_record")
