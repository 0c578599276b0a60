"""Print JSON, CSV and files' text, for programs."""

import contextlib
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any

import msgspec

from tracestore.cli.reports.text import inert
from tracestore.cli.status import NOTHING_SELECTED
from tracestore.engine.exchange.export.rows import json_pieces, json_text, row_objects, write_csv

if TYPE_CHECKING:
    from tracestore import Result, Trace
    from tracestore.engine import Explanation, Summary
    from tracestore.engine.verdicts.findings import Finding

_SPOOL_BYTES = 32 << 20


def _write(text: str) -> None:
    """Write as UTF-8 whatever the console's encoding, since a program reads it."""
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))


def print_file(text: str) -> None:
    """Print what is meant for a file or a program: as it is to a pipe, and inert to a terminal."""
    sys.stdout.flush()
    _write(inert(text, lines=True) if sys.stdout.isatty() else text)
    sys.stdout.flush()


def reasons(texts: Iterable[object]) -> list[dict[str, str]]:
    """What every command's `unknown` holds at least."""
    return [{"reason": str(text)} for text in texts]


def summary_members(summary: "Summary") -> dict[str, Any]:
    """A summary as JSON holds it. Its count of unknown runs is `unjudged`, since `unknown` lists reasons."""
    members = msgspec.structs.asdict(summary)
    unknown = [{"reason": reason, "runs": runs} for reason, runs in members.pop("unknown_reasons").items()]
    return members | {"unjudged": summary.unknown, "unknown": unknown if summary.runs else reasons([NOTHING_SELECTED])}


def event_members(trace: "Trace") -> Iterator[dict[str, Any]]:
    """Every event of a run in stored form, with all its fields. Each request is whole, so they come one by one."""
    from tracestore.index.payloads import payload

    return ({"seq": one.seq, "ts": one.ts, "type": one.type, **payload(trace, one.seq)} for one in trace.events)


def explanation_members(found: "Explanation") -> dict[str, Any]:
    """An explanation as JSON holds it, in which a finding is only its event and its text."""

    def lines(findings: list["Finding"]) -> list[dict[str, Any]]:
        return [{"seq": finding.seq, "text": finding.text} for finding in findings]

    return msgspec.structs.asdict(found) | {
        "failed_on": lines(found.failed_on),
        "observed": lines(found.observed),
        "reasons": [msgspec.structs.asdict(one) | {"evidence": lines(one.evidence)} for one in found.reasons],
        "unknown": reasons([found.basis]) if found.failed is None else [],
    }


def print_json(value: Any) -> None:
    for piece in json_pieces(value):
        _write(piece)
    _write("\n")
    sys.stdout.flush()


@contextlib.contextmanager
def _whole_or_nothing() -> Iterator[IO[str]]:
    """A file that is printed only once it is whole, since a query may fail after its first rows."""
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, "w+", encoding="utf-8", newline="") as spool:
        yield spool
        spool.seek(0)
        while text := "".join(spool.readlines(1 << 16)):
            print_file(text)


def print_rows_json(result: "Result") -> None:
    with _whole_or_nothing() as out:
        separator = "["
        for row in row_objects(result):
            out.write(separator + json_text(row))
            separator = ",\n"
        out.write("[]\n" if separator == "[" else "]\n")


def print_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with _whole_or_nothing() as out:
        write_csv(out, columns, rows)


def print_rows_csv(result: "Result") -> None:
    print_csv(result.columns, result)
