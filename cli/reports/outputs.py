"""Where a command writes a file that it could write again: a report, a chart, JUnit XML."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tracestore.cli.reports.data import print_file
from tracestore.files.writing import new_file


@contextlib.contextmanager
def output_file(path: str) -> Iterator[IO[str]]:
    """Give a file to write, which replaces what is at `path` once it is complete. `-` is standard output."""
    if path == "-":
        yield (spool := io.StringIO())
        print_file(spool.getvalue())
        return
    with new_file(Path(path), overwrite=True) as draft, draft.open("w", encoding="utf-8") as file:
        yield file
