"""How much ordinary source code redaction alters. Name folders on the command line to list the lines."""

import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Ratio
from tracestore.values.redaction.finding import in_text


def altered_lines(folder: Path) -> tuple[int, list[str]]:
    """How many lines the Python files under a folder have, and each line that redaction would change."""
    count, altered = 0, []
    for path in sorted(folder.rglob("*.py")):
        if "site-packages" in path.relative_to(folder).parts or not path.is_file():
            continue
        text = path.read_text(encoding="utf-8", errors="replace")
        count += text.count("\n")
        found: dict[int, str] = {}
        for start, stop, kind in in_text(text):
            first = text.count("\n", 0, start) + 1
            lead = text[max(start - 50, 0) : start].rpartition("\n")[2].lstrip()
            for number, part in enumerate(text[start:stop].rstrip().split("\n"), first):
                found[number] = f"{kind}: {path.relative_to(folder)}:{number}: {lead}«{part[:60]}»"
        altered += found.values()
    return count, altered


def source(folder: Path) -> Iterator[Ratio]:
    """Private keys, such as those of the standard library's tests, are real keys and are not counted."""
    for name in ("stdlib", "purelib"):
        count, altered = altered_lines(Path(sysconfig.get_path(name)))
        wrong = sum(not line.startswith("private-key") for line in altered)
        yield Ratio(f"lines of {name} that redaction alters / 1 in 100,000", wrong, count / 100_000, "lines", 1)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        total, lines = altered_lines(Path(argument))
        print(*lines, f"{len(lines):,} of {total:,} lines in {argument}", sep="\n")
