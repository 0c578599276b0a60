"""What is wrong with part of a file, and how to put it right."""

import difflib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from tracestore.errors import InputError

_SHOWN_CHARS_MAX = 80
_FLAWS_SHOWN_MAX = 10

_WANTED = {
    "bool_type": "true or false",
    "dict_type": "an object",
    "finite_number": "a finite number",
    "float_type": "a number",
    "int_type": "an integer",
    "list_type": "a list",
    "model_attributes_type": "an object",
    "model_type": "an object",
    "string_type": "a string",
}

PATTERNS: dict[str, str] = {}
"""What each regular expression of the models asks for, in words."""


class Flaw(NamedTuple):
    """What is wrong, and how to put it right."""

    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.cause}. {self.fix}."


class Refused(ValueError):
    """A flaw's cause and fix, raised by whatever knows them but not the place."""

    @property
    def flaw(self) -> Flaw:
        return Flaw(*self.args)


def input_error(flaws: Sequence[Flaw], path: object = None, line: int | None = None) -> InputError:
    texts = [str(flaw) for flaw in flaws[:_FLAWS_SHOWN_MAX]]
    if more := len(flaws) - len(texts):
        texts.append(f"And {more:,} more.")
    return InputError("\n  ".join(texts), None if path is None else str(path), line)


def shown(value: object) -> str:
    """A value from a file, short and on one line."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    if isinstance(value, bytes):
        value = value[: 4 * _SHOWN_CHARS_MAX].decode(errors="replace")
    text = json.dumps(value, ensure_ascii=False, default=repr).encode(errors="backslashreplace").decode()
    return text if len(text) <= _SHOWN_CHARS_MAX else text[:_SHOWN_CHARS_MAX] + "…"


def explain(error: ValidationError, members: Sequence[str] = ()) -> Iterator[Flaw]:
    """Pydantic's errors as flaws. `members` are the names that an unknown one may be a slip for."""
    for detail in error.errors(include_url=False):
        cause, fix = _explain(detail, members)
        yield Flaw(f"{_place(detail['loc'])} {cause}", fix)


def _place(steps: Sequence[int | str]) -> str:
    if len(steps) > 2 and steps[0] == "files":  # Pydantic puts an entry's kind in the path.
        steps = [*steps[:2], *steps[3:]]
    if len(steps) == 3 and steps[2] == "[key]":
        return f"a name in `{steps[0]}`"
    text = "".join(f"[{step}]" if isinstance(step, int) else "." + shown(step).strip('"') for step in steps)
    return f"`{text[1:]}`" if text else "the value"


def _explain(detail: Mapping[str, Any], members: Sequence[str]) -> tuple[str, str]:
    value, context = detail["input"], detail.get("ctx", {})
    found = f"is {shown(value)}"
    match detail["type"]:
        case "value_error":
            refused: Refused = context["error"]
            return refused.flaw
        case "missing":
            return "is missing", "Add it"
        case "extra_forbidden":
            name = detail["loc"][-1]
            close = [] if name in members else difflib.get_close_matches(name[:_SHOWN_CHARS_MAX], members, 1, 0.7)
            fix = f"Remove it, or write `{close[0]}`" if close else "Remove it"
            return "is not a member that belongs there", fix
        case "int_type" if isinstance(value, float):
            return f"{found}, with a fraction or an exponent", "Write an integer, in digits alone"
        case "literal_error":
            return found, "Write " + context["expected"].replace("'", '"')
        case "union_tag_invalid" | "union_tag_not_found":
            return "has no known `kind`", 'Write "file", "dir", "symlink", "fifo" or "tty"'
        case "string_pattern_mismatch":
            return found, f"Write {PATTERNS[context['pattern']]}"
        case "string_unicode":
            return "holds half of a surrogate pair", "Write whole Unicode characters"
        case "greater_than_equal":
            return found, f"The least allowed is {context['ge']:,}"
        case "less_than_equal":
            return found, f"The most allowed is {context['le']:,}"
        case "string_too_long" | "too_long":
            unit = "characters" if isinstance(value, str) else "items"
            return f"has {len(value):,} {unit}", f"The most allowed is {context['max_length']:,}"
        case "string_too_short" | "too_short":
            return "is empty", "Fill it in"
        case kind:
            return found, f"Write {_WANTED[kind]}" if kind in _WANTED else detail["msg"]
