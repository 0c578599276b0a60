"""What the command costs before it does anything."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import TRACESTORE, Ratio, best, run


def usage(folder: Path) -> Iterator[Ratio]:
    ours, floor = best([partial(run, TRACESTORE, "--help"), partial(run, sys.executable, "-c", "import click")], 30)
    yield Ratio("tracestore --help / import click", ours * 1000, floor * 1000, "ms", 2)
