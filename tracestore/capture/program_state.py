"""What a tool does to the program's own state, which its framework hands it: a run's `context`, or its `deps`.

Instructions and later steps read that state, so a replay changes it again. It may also hold a table or a client. Only
the tools use those as a rule, so they are left alone.
"""

from typing import Any

from tracestore.capture.context_writes import ContextWrites, fields_of
from tracestore.capture.seams import Args
from tracestore.errors import LimitError
from tracestore.values import encode
from tracestore.values.plain import holds_inexact

_LABEL = "program"
_VALUES_MAX = 500
"""The most fields that the state may have, and values that one may hold. They are read before and after each call."""


def writes_to(state: Any) -> ContextWrites | None:
    """What logs one call's changes to the state, if that is a dict, a list or a plain record."""
    writes = _PlainWrites()
    if (fields := fields_of(state)) and len(fields) <= _VALUES_MAX:
        large = {name for name, value in fields.copy().items() if _is_large(value)}
        writes.follow(_LABEL, state, lambda name: name not in large)
    elif isinstance(state, dict | list) and not _is_large(state):
        writes.targets[_LABEL] = state
        writes.hold({"on": _LABEL}, lambda: state)
    return writes if writes.targets else None


class _PlainWrites(ContextWrites):
    """Leaves out the changes that a replay could not make."""

    def add(self, write: Args) -> None:
        if changes := [change for change in write["changes"] if _is_plain(change.get("set"))]:
            super().add(write | {"changes": changes})


def _is_plain(value: Any) -> bool:
    try:
        return not (_is_large(value) or holds_inexact(encode(value)))
    except LimitError:
        return False


def _is_large(value: Any) -> bool:
    found = [value]
    for one in found:
        parts = fields.values() if (fields := fields_of(one)) else one if isinstance(one, list | tuple | set) else ()
        if len(found) + len(parts) > _VALUES_MAX:
            return True
        found += parts
    return False
