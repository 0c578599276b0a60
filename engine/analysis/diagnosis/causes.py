"""The cause that a violation points at, by which failures are grouped and shrunk."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import tracestore
from tracestore.events import Error
from tracestore.traces import Trace, Violation


class Cause(NamedTuple):
    """Failures with equal causes are the same failure."""

    invariant: str
    subject: str
    """The tool, the exception and its place, or the budget."""


OVER_BUDGET = "terminates_within_budget"

_FRAME = re.compile(r'File "(.*)", line (\d+)')

_OURS = (str(Path(tracestore.__file__).parent), str(Path(__file__).parents[2]))


def leading(violations: Sequence[Violation]) -> Violation:
    """Running out of a budget is most often the result of something else."""
    return next((violation for violation in violations if violation.invariant != OVER_BUDGET), violations[0])


def cause_of(trace: Trace, violation: Violation) -> Cause:
    name, seq = violation.invariant, violation.seq or 0
    if name == OVER_BUDGET:
        return Cause(name, "deadline" if is_hung(trace) else str(trace.terminal_reason))
    if isinstance(event := trace.events[seq], Error):
        return Cause(name, _crash(event))
    return Cause(name, next((call.tool for call in trace.tool_calls if seq in (call.seq, call.end_seq)), ""))


def is_hung(trace: Trace) -> bool:
    """The virtual clock ends a run as `timeout` too, but only the deadline leaves an error."""
    return trace.terminal_reason == "timeout" and trace.error is not None


def _crash(error: Error) -> str:
    if error.exception is None:
        return error.error
    places = [place for place in _FRAME.findall(error.traceback or "") if not place[0].startswith(_OURS)]
    return error.error.partition(":")[0] + (f" at {Path(places[-1][0]).name}:{places[-1][1]}" if places else "")
