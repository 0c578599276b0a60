"""The programs under a command that could not join its run. Each Python leaves a note, which may become a gap."""

from pathlib import Path

import msgspec

from tracestore.capture.connections import Address, is_own
from tracestore.capture.effects import STARTED_ANOTHER_LANGUAGE, STARTED_CLAUDE, UNSEEN_PROGRAM
from tracestore.capture.traffic import hidden_by
from tracestore.engine.running.session import MCP_WRAPPER, PROXIED_CALL, Session
from tracestore.engine.running.session_log import SessionLog
from tracestore.events import Gap, ModelCalled, ToolCalled
from tracestore.recording.run import Run
from tracestore.values import printable

NOTES = "unjoined.jsonl"  # sitecustomize.py writes it, and cannot import this name.


class _Note(msgspec.Struct, frozen=True):
    """What a Python that could not join says of itself."""

    python: str
    reason: str
    connects: bool
    reached: tuple[str, int] | None = None
    """A host and port other than the proxy's, if the Python calls models."""


def unjoined_gaps(session: Session, run: Run) -> list[Gap]:
    """A gap for each Python that could not join and may have been the agent. To be asked when the command has ended.

    One that only ran an agent's tests, or launched it, is none. It is known by making no connection in a run that has
    model calls. One that sent its model calls through the proxy has a gap for each of its other connections.
    """
    if not (notes := _notes(session.folder / NOTES)):
        return []
    if session.has(PROXIED_CALL):
        return [] if run.is_replay else _connection_gaps(notes, run)
    if any(trace.stored.of_type(ModelCalled) for trace in SessionLog.of(session).traces()):
        notes = [note for note in notes if note.connects]
    details = {f"{note.python} was not recorded: {note.reason}" for note in notes}
    return [Gap(kind="process", detail=detail, hides=["model_calls", "tool_calls"]) for detail in sorted(details)]


def silent_program_gaps(session: Session, run: Run, program: str | None) -> list[Gap]:
    """A gap if the agent may be a program that cannot be joined, and all its calls have passed the proxy by.

    `program` is such a one in the command itself.
    """
    if session.has(PROXIED_CALL):
        return []
    if run.has(STARTED_CLAUDE):
        program = "Claude Code"
    elif (
        not (program or run.has(STARTED_ANOTHER_LANGUAGE))
        or session.has(MCP_WRAPPER)
        or any(trace.rare(ModelCalled) or trace.rare(ToolCalled) for trace in SessionLog.of(session).traces())
    ):
        return []
    who = program or "a program that the command started"
    detail = printable(f"no call of {who} came through the proxy, and its other connections cannot be seen")
    return [Gap(kind=UNSEEN_PROGRAM, detail=detail, hides=["model_calls", "tool_calls"])]


def _connection_gaps(notes: list[_Note], run: Run) -> list[Gap]:
    reached = {Address(*note.reached): note for note in notes if note.reached}
    return [
        Gap(
            kind="connection",
            detail=printable(
                f"a connection to {address} was not captured, as {note.python} was not joined: {note.reason}"
            ),
            hides=hidden_by(address.host, None),
        )
        for address, note in reached.items()
        if not is_own(run, address)
    ]


def _notes(path: Path) -> list[_Note]:
    notes = []
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        try:
            notes.append(msgspec.json.decode(line, type=_Note))
        except (ValueError, msgspec.DecodeError):
            notes.append(_Note("a Python", "its note cannot be read", connects=True))
    return notes
