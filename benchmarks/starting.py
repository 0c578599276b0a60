"""What the command costs before it does anything, and what `record` adds to the start of each Python."""

import contextlib
import sys
import venv
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import TRACESTORE, Ratio, best, run


def usage(folder: Path) -> Iterator[Ratio]:
    ours, floor = best([partial(run, TRACESTORE, "--help"), partial(run, sys.executable, "-c", "import click")], 30)
    yield Ratio("tracestore --help / import click", ours * 1000, floor * 1000, "ms", 2)


# It runs under `record`, and starts a Python with and without the invitation, in turns.
_STARTER = """
import os, statistics, subprocess, sys
def cpu_ms(environment):
    usage = os.wait4(subprocess.Popen(sys.argv[1:], env=environment).pid, 0)[2]
    return (usage.ru_utime + usage.ru_stime) * 1000
invited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
bare = {name: value for name, value in invited.items() if name not in ("TRACESTORE_JOIN", "PYTHONPATH")}
print(statistics.median([cpu_ms(invited) - cpu_ms(bare) for _ in range(31)]))
"""
_JOINING_MS_MAX = 30


def joining(folder: Path) -> Iterator[Ratio]:
    venv.create(folder / "bare", symlinks=True)  # With no `.pth` file, which would load what we need beforehand.
    for python, code in ((folder / "bare/bin/python", "pass"), (sys.executable, "import asyncio, httpx, requests")):
        starter = [sys.executable, "-I", "-c", _STARTER, python, "-c", code]
        with contextlib.chdir(folder):
            added_ms = float(run(TRACESTORE, "record", "--store", folder / "store", "--", *starter))
        yield Ratio(f"added by record to `{code}` / budget", added_ms, _JOINING_MS_MAX, "ms of CPU", 1)
