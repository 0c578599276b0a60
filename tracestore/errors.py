"""Everything that tracestore raises or warns about.

TracestoreError
    StoreError      the store cannot be written or read
        FormatError     a segment was written by a newer tracestore
    InputError      a file or an argument is wrong
        LimitError      a value is past a limit of size or nesting
        QueryError      SQL is wrong, or would write
        RunNotFound     no run, or more than one, has that id
    Unknown         a trace does not hold what is needed to judge it
    ReplayError     a replay or a fork departed from its recording, or had to stop
ToolError           a tool failed, in a way that every framework hands to its model
    ToolTimeout
DamageWarning       part of the log could not be read
UnknownWarning      an answer rests on runs that could not be judged
"""

__all__ = [
    "DamageWarning",
    "FormatError",
    "InputError",
    "LimitError",
    "QueryError",
    "ReplayError",
    "RunNotFound",
    "StoreError",
    "ToolError",
    "ToolTimeout",
    "TracestoreError",
    "Unknown",
    "UnknownWarning",
]


class TracestoreError(Exception):
    """The base of every error here. Its message is written for the user."""


class StoreError(TracestoreError):
    """The store cannot be written or read."""


class FormatError(StoreError):
    """A segment has a format version that this release does not know."""


class InputError(TracestoreError):
    """A file or an argument is wrong. `path` and `line` say where, when that is known."""

    def __init__(self, cause: str, path: str | None = None, line: int | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.path = path
        self.line = line

    def __str__(self) -> str:
        place = [self.path, f"line {self.line}" if self.line else None]
        return ": ".join(filter(None, [", ".join(filter(None, place)), self.cause]))


class LimitError(InputError):
    """A value or a file is past a limit in `tracestore.limits`."""


class QueryError(InputError):
    """A query is wrong, or would write."""


class RunNotFound(InputError):
    """No run, or more than one, matches an id."""


class Unknown(TracestoreError):
    """Raise this from an invariant when the trace does not hold what it needs. It is never a pass."""


class ReplayError(TracestoreError):
    """A replay or a fork departed from its recording, or had to stop."""


class ToolError(Exception):
    """A tool failed. Injected faults raise this, and capture turns it into each framework's own kind of tool error."""


class ToolTimeout(ToolError, TimeoutError):
    """A tool did not answer in time."""


class DamageWarning(UserWarning):
    """Part of the log could not be read, so answers may leave events out."""


class UnknownWarning(UserWarning):
    """An answer that has no place to say so rests on runs that could not be judged."""


ID_CHARS = 10


def short_id(run_id: str) -> str:
    """The start of a run's id, as messages show it and commands accept it."""
    return run_id[:ID_CHARS]
