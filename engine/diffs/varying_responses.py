"""What an app makes anew for each response: random ids, the time of day, and how long it took."""

import json
import re
from functools import cached_property

from tracestore.engine.diffs.clocks import Clocks
from tracestore.events import Chunk, ModelReturned, Reading, Request, ToolReturned
from tracestore.traces import Trace
from tracestore.values import Plain

# Not versions 3 and 5, which are digests.
_RANDOM_ID = re.compile(
    r"(?i)(?<![0-9a-f])[0-9a-f]{8}(-?)[0-9a-f]{4}\1[147][0-9a-f]{3}\1[89ab][0-9a-f]{3}\1[0-9a-f]{12}(?![0-9a-f])"
)
_TIME = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?|(?<![\w.])1\d{9}(?:\.\d+|\d{3})?(?![\w.])"
)
# A plain `duration` may be that of a flight.
_MEASURE = re.compile(
    r"(?i)(\"(?:(?:total_?)?(?:latency|elapsed|took)(?:_?time)?|(?:processing|response|execution|inference)_?time"
    r"|duration(?=_?ms))(?:_?(?:ms|s|sec|seconds))?\\?\": ?)\d[\d.]*(?:e-?\d+)?"
)


class ResponseNormaliser:
    """Takes those out of the responses of a request's run and of its replay."""

    def __init__(self, recorded: Trace, trace: Trace) -> None:
        self._recorded, self._clocks = recorded, Clocks((recorded, trace))

    def removed(self, value: Plain) -> Plain:
        ids: dict[str, int] = {}

        def for_id(found: re.Match[str]) -> str:
            return found[0] if found[0] in self._given_ids else f"<id {ids.setdefault(found[0], len(ids) + 1)}>"

        text = _MEASURE.sub(r"\g<1>0", _RANDOM_ID.sub(for_id, json.dumps(value, ensure_ascii=False)))
        steady: Plain = json.loads(_TIME.sub(lambda at: "0" if self._clocks.may_have_shown(at[0]) else at[0], text))
        return steady

    @cached_property
    def _given_ids(self) -> set[str]:
        """Those that the app got from its caller or its calls, and so did not make."""
        kinds = (Request, ToolReturned, ModelReturned, Chunk, Reading)
        given = " ".join(repr(event) for event in self._recorded.events if isinstance(event, kinds))
        return {found[0] for found in _RANDOM_ID.finditer(given)}
