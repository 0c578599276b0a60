"""Numbers, recorded text and hints as messages show them."""

import difflib
from collections.abc import Collection, Iterable

_NAMED_MAX = 3


def exact(number: float) -> str:
    """For a recorded number, which is never rounded."""
    return repr(number).removesuffix(".0")


def escaped(text: str) -> str:
    """For where nothing may be hidden: invisible characters become escapes, as control characters do."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to end a message with, or nothing if no choice is close."""
    return "".join(f". Did you mean {close}?" for close in difflib.get_close_matches(word, choices, 1))


def some_of(names: Collection[str]) -> str:
    """The first few in order, and how many more there are."""
    more = f" and {len(names) - _NAMED_MAX:,} more" if len(names) > _NAMED_MAX else ""
    return ", ".join(sorted(names)[:_NAMED_MAX]) + more
