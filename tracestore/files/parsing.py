"""Refuse JSON and TOML that would cost too much to parse. Counting punctuation first takes a fraction of that."""

import re
from typing import Any

from tracestore.errors import LimitError
from tracestore.limits import ITEMS_MAX, WRITTEN_LEVELS_MAX, WRITTEN_VALUES_MAX

# A text may lack its closing quote, so that no match fails after a long search.
_QUOTED = r'"(?:[^"\\]++|\\.)*+"?'
_TOML_TEXT = "|".join(
    [r'"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}', r"'{3}(?:[^']++|'(?!''))*+'{0,5}", _QUOTED, r"'[^'\n]*+'?", r"#[^\n]*+"]
)
_NOT_TOML_PUNCTUATION = bytes(set(range(256)) - set(b".=,[{\n"))


def too_deep() -> LimitError:
    return LimitError(f"it is nested more than {WRITTEN_LEVELS_MAX} levels deep")


def too_many(values_max: int = WRITTEN_VALUES_MAX) -> LimitError:
    return LimitError(f"it holds more than {values_max:,} values")


def json_marks(text: str) -> int:
    """Count the characters that can come before a value. JSON has at most one value more than these."""
    return text.count(",") + text.count("[") + text.count("{")


def check_json(text: str) -> int:
    """Raise `LimitError` if JSON, whole or cut short, holds too many values. Return how many more it surely may."""
    if (marks := json_marks(text)) > ITEMS_MAX and (marks := json_marks(_without(_QUOTED, text))) > ITEMS_MAX:
        raise too_many(ITEMS_MAX)
    return ITEMS_MAX - marks


def check_json_bytes(data: bytes) -> None:
    if len(data) > ITEMS_MAX:
        check_json(data.decode("latin-1"))


def parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML. tomllib alone takes time and memory in the square of a dotted key's length."""
    import tomllib  # Every recorded command loads this module, and few of them need to parse.

    marks = _without(_TOML_TEXT, text).encode(errors="replace").translate(None, _NOT_TOML_PUNCTUATION)
    if b"." * WRITTEN_LEVELS_MAX in marks:
        raise too_deep()
    if len(marks) - marks.count(b"\n") > WRITTEN_VALUES_MAX:
        raise too_many()
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise too_deep() from None
    level: list[Any] = [table]
    for _ in range(WRITTEN_LEVELS_MAX):
        holders = (one.values() if type(one) is dict else one for one in level if type(one) in (dict, list))
        if not (level := [item for holder in holders for item in holder]):
            return table
    raise too_deep()


def _without(pattern: str, text: str) -> str:
    return re.sub(pattern, "", text, flags=re.DOTALL)
