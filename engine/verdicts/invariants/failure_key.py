"""When two violations are the same failure. Campaigns group runs by it, and shrinking preserves it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tracestore import errors
from tracestore.events import Error
from tracestore.traces import Trace, Violation


class FailureKey(NamedTuple):
    """Failures with equal keys are the same failure."""

    invariant: str
    subject: str
    """The tool, the exception and its place, or the budget."""


OVER_BUDGET = "terminates_within_budget"

_FRAME = re.compile(r'File "(.*)", line (\d+)')

_OURS = (str(Path(errors.__file__).parent), str(Path(__file__).parents[2]))


def leading(violations: Sequence[Violation]) -> Violation:
    """The violation to report. Running out of a budget comes last, since it most often follows from another."""
    return next((violation for violation in violations if violation.invariant != OVER_BUDGET), violations[0])


def failure_key(trace: Trace, violation: Violation) -> FailureKey:
    name, seq = violation.invariant, violation.seq or 0
    if name == OVER_BUDGET:
        return FailureKey(name, "deadline" if is_hung(trace) else str(trace.terminal_reason))
    if isinstance(event := trace.events[seq], Error):
        return FailureKey(name, _crash(event))
    return FailureKey(name, next((call.tool for call in trace.tool_calls if seq in (call.seq, call.end_seq)), ""))


def is_hung(trace: Trace) -> bool:
    """Whether a run met its real deadline. The virtual clock ends a run as `timeout` too, but leaves no error."""
    return trace.terminal_reason == "timeout" and trace.error is not None


def _crash(error: Error) -> str:
    if error.exception is None:
        return error.error
    places = [place for place in _FRAME.findall(error.traceback or "") if not place[0].startswith(_OURS)]
    return error.error.partition(":")[0] + (f" at {Path(places[-1][0]).name}:{places[-1][1]}" if places else "")
