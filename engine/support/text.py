"""Numbers, recorded text and hints as messages show them."""

import difflib
from collections.abc import Collection, Iterable

from tracestore.engine.support.spelling import is_near_miss

_NAMED_MAX = 3


def exact(number: float) -> str:
    """Return a number with all its digits. A recorded number is never rounded."""
    return repr(number).removesuffix(".0")


def escaped(text: str) -> str:
    """Return `text` with every invisible character as an escape, for where nothing may be hidden."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a hint for a word that is known to be wrong: its near miss, or else any choice that is somewhat close."""
    choices = list(choices)
    close = [one for one in choices if is_near_miss(word, one)] or difflib.get_close_matches(word, choices, 1)
    return f". Did you mean {close[0]}?" if close else ""


def some_of(names: Collection[str]) -> str:
    """Return the first few names in order, and how many more there are."""
    more = f" and {len(names) - _NAMED_MAX:,} more" if len(names) > _NAMED_MAX else ""
    return ", ".join(sorted(names)[:_NAMED_MAX]) + more
