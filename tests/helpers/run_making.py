"""Runs of a command whose files were watched, put together from events."""

import hashlib
import secrets
import time
from pathlib import Path

from msgspec.structs import replace

from tracestore import Trace, engine, events
from tracestore.events.lines import to_line
from tracestore.values import encode

FILE, EXECUTABLE, LINK, FOLDER = 0o100644, 0o100755, 0o120777, 0o40755


def blob_id(content):
    return None if content is None else hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


def changed(path, before, after, *, modes=(FILE, FILE), kept=(True, True), **fields):
    """A content of None stands for no file."""
    for side, content, mode, is_kept in zip(("before", "after"), (before, after), modes, kept, strict=True):
        if content is not None:
            fields |= {f"mode_{side}": mode, f"id_{side}": blob_id(content), side: encode(content) if is_kept else None}
    return events.FileChanged(path=encode(path), **fields)


def call(tool, *during, **args):
    call_id = secrets.token_hex(4)
    asked = events.ToolCalled(call_id=call_id, tool=tool, args=args)
    return [asked, *during, events.ToolReturned(call_id=call_id, ok=True, result="done")]


def gap(*hides):
    return events.Gap(kind="connection", detail="a connection was not captured", hides=list(hides))


def lines_of(*happenings, watched=True, folder=None, ends=True, **start):
    """Each happening is an event or a list of them. A run inside another has no command of its own."""
    logged = [events.RunStarted(**{"origin": "recorded", "agent": "coder", "ts": time.time_ns() // 1000, **start})]
    if "outer_run_id" not in start:
        logged.append(events.Command(argv=["agent"], cwd="/project", folder=(folder or {}) if watched else None))
    logged += [event for one in happenings for event in (one if isinstance(one, list) else [one])]
    logged += [events.RunEnded(reason="completed")] if ends else []
    run_id = secrets.token_hex(12)
    placed = (replace(event, run_id=run_id, writer="w", n=n, clock=n) for n, event in enumerate(logged))
    return b"".join(to_line(event, None) for event in placed)


def made(*happenings, **options):
    return Trace.from_lines(lines_of(*happenings, **options))


def stored(store, *happenings, **options):
    """Import such a run, and give its id."""
    lines = lines_of(*happenings, **options)
    run_id = Trace.from_lines(lines).id
    (path := Path(f"{run_id}.jsonl")).write_bytes(lines)
    store.import_files(path)
    return run_id


ASKED = [
    events.ModelCalled(call_id="m", request={"messages": []}),
    events.ModelReturned(call_id="m", response={"choices": [{"message": {"content": "Hi"}}]}, input_tokens=1, cost=1),
]


def verdict(rule, *traces):
    report = engine.check(traces, [engine.protocol_from(rule) if isinstance(rule, str) else rule])
    assert not any(one.raised for one in report.unknown), report.unknown
    return "violated" if report.violations else "held" if report.ok else "unknown"


def edit(path):
    return changed(path, b"old\n", b"new\n")


def reading(read):
    def invariant(trace):
        read(trace)

    return invariant
