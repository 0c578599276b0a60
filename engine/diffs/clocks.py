"""Whether a printed time can have been read from the clock while a run went on."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

from tracestore.traces import Trace

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")

_SLACK_S = 90  # Some times are cut to the minute.
_DAY_S = 86_400
_OFFSETS_S = range(-12 * 3600, 14 * 3600 + 1, 900)
"""The offsets of every time zone. A log does not say which one its machine was in."""

_EPOCH = re.compile(r"(\d{10})(?:\.\d+|\d{3})?")
_CLOCK = re.compile(
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?(?: (?P<half>[AP]M))?(?P<rest>.*)"
)
_OFFSET = re.compile(r"([+-])(\d\d):?(\d\d)")
_NUMBERED_DAY = re.compile(r"(?P<year>\d{4})[-/](?P<month>\d\d)[-/](?P<day>\d\d)")
_NAMED_DAYS = (
    re.compile(rf"(?P<day>\d\d?) (?P<month>{'|'.join(MONTHS)}) (?P<year>\d{{4}})"),
    re.compile(rf"(?P<month>{'|'.join(MONTHS)}) +(?P<day>\d\d?) \S+(?: [A-Z]+)*(?: (?P<year>\d{{4}}))?"),
)


class Clocks:
    """When some runs took place. Runs that are compared share one, so that equal texts stay equal."""

    def __init__(self, traces: Iterable[Trace]) -> None:
        times = ([event.ts / 1e6 for event in trace.events if event.ts is not None] for trace in traces)
        self._spans = [(min(each) - _SLACK_S, max(each) + _SLACK_S) for each in times if each]

    def may_have_shown(self, text: str) -> bool:
        """Whether a date, a time of day, both, or seconds since 1970 can fall within one of the runs."""
        if epoch := _EPOCH.fullmatch(text):
            return any(start <= int(epoch[1]) <= end for start, end in self._spans)
        clock = _CLOCK.search(text)
        # A date alone stands for its whole day.
        first, last = (_seconds(clock), _seconds(clock)) if clock else (0, _DAY_S)
        for start, end in self._spans:
            try:
                midnights = _midnights(text, start)
            except (ValueError, OverflowError, OSError):  # There is no such day.
                continue
            shifts = (midnight - offset for midnight in midnights for offset in _offsets(clock))
            if any(shift + first <= end and start <= shift + last for shift in shifts):
                return True
        return False


def _seconds(clock: re.Match[str]) -> int:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "PM" else 0)
    return hour * 3600 + int(clock["minute"]) * 60 + int(clock["second"] or 0)


def _offsets(clock: re.Match[str] | None) -> Iterable[int]:
    if clock and (offset := _OFFSET.search(clock["rest"])):
        return [int(offset[1] + "1") * (int(offset[2]) * 3600 + int(offset[3]) * 60)]
    return [0] if clock and re.search(r"\b(?:Z|UTC|GMT)\b", clock["rest"]) else _OFFSETS_S


def _midnights(text: str, near: float) -> list[float]:
    """When the day that `text` names starts in UTC. What it leaves out is taken from the time `near`."""
    matches = (pattern.search(text) for pattern in (_NUMBERED_DAY, *_NAMED_DAYS))
    if (day := next(filter(None, matches), None)) is None:
        return [(near // _DAY_S + days) * _DAY_S for days in (0, -1, 1)]
    month = MONTHS.index(day["month"]) + 1 if day["month"] in MONTHS else int(day["month"])
    year = int(day["year"] or datetime.fromtimestamp(near, UTC).year)
    return [datetime(year, month, int(day["day"]), tzinfo=UTC).timestamp()]
