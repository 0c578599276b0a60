"""Recorded text made safe and short for a terminal."""

import re

from tracestore.engine.support.text import exact as exact
from tracestore.errors import short_id

# Control characters could move the cursor or retitle the window, and bidirectional overrides reorder what is shown.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_XML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\ufffe": "?", "\uffff": "?"})


def inert(text: str, *, lines: bool = False) -> str:
    """Write control characters as their escapes. With `lines`, line breaks stay."""
    if lines:
        return "\n".join(inert(line.expandtabs(4)) for line in text.replace("\r\n", "\n").split("\n"))
    return _ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def fold(text: str, chars_max: int | None, lines_max: int | None = None) -> str:
    """Cut long text, and say how much is left out. With `lines_max`, that many line breaks stay."""
    if chars_max is None:
        return inert(text, lines=True)
    head = text[:chars_max]
    if lines_max is not None:
        head = "\n".join(head.split("\n")[:lines_max])
    hidden = len(text) - len(head)
    if hidden < 24 and lines_max is None:  # Saying so would take as long.
        return inert(text)
    return inert(head, lines=lines_max is not None) + (f"… (+{hidden:,} characters)" if hidden else "")


def in_xml(text: str) -> str:
    """For an element or a quoted attribute. XML has no way to write most control characters."""
    return inert(text).translate(_XML)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "-"
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:,.1f} s"
    return f"{milliseconds:.0f} ms" if milliseconds >= 10 else f"{milliseconds:.2g} ms"


def short(run_id: str) -> str:
    return inert(short_id(run_id))
