"""The Pythons under a command that could not join its run. Each leaves a note, which may become a gap."""

from pathlib import Path

import msgspec

from tracestore.engine.running.session import PROXIED_CALL, Session
from tracestore.engine.running.session_log import SessionLog
from tracestore.events import Gap, ModelCalled

NOTES = "unjoined.jsonl"  # sitecustomize.py writes it, and cannot import this name.


class _Note(msgspec.Struct, frozen=True):
    """What a Python that could not join says of itself."""

    python: str
    reason: str
    connects: bool


def unjoined_gaps(session: Session) -> list[Gap]:
    """A gap for each Python that could not join and may have been the agent. To be asked when the command has ended.

    One that only ran an agent's tests, or launched it, is none. It is known by making no connection in a run that has
    model calls. Nor is one that sent its model calls through the proxy, which is how any other language is recorded.
    """
    if session.has(PROXIED_CALL) or not (notes := _notes(session.folder / NOTES)):
        return []
    if any(trace.stored.of_type(ModelCalled) for trace in SessionLog.of(session).traces()):
        notes = [note for note in notes if note.connects]
    details = {f"{note.python} was not recorded: {note.reason}" for note in notes}
    return [Gap(kind="process", detail=detail, hides=["model_calls", "tool_calls"]) for detail in sorted(details)]


def _notes(path: Path) -> list[_Note]:
    notes = []
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        try:
            notes.append(msgspec.json.decode(line, type=_Note))
        except ValueError:
            notes.append(_Note("a Python", "its note cannot be read", connects=True))
    return notes
