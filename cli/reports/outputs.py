"""Where a command writes a file that it could write again: a report, a chart, JUnit XML."""

import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tracestore.cli.reports.text import inert
from tracestore.errors import InputError


@contextlib.contextmanager
def output_file(path: str) -> Iterator[IO[str]]:
    """It replaces what is there. `-` is standard output."""
    if path == "-":
        yield (spool := io.StringIO())
        sys.stdout.flush()
        text = inert(spool.getvalue(), lines=True) if sys.stdout.isatty() else spool.getvalue()
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
        sys.stdout.flush()
        return
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with Path(path).open("w", encoding="utf-8") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror}", path) from None
