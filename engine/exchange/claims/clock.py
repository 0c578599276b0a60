"""Recognise SQL that reads the clock. Running it twice would not, since most such results change only by the day."""

import re

import duckdb

from tracestore.values import printable

_KEYWORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_FUNCTIONS = {
    "ago",
    "current_localtime",
    "current_localtimestamp",
    "get_current_time",
    "get_current_timestamp",
    "now",
    "today",
    "transaction_timestamp",
}
_WORD = re.compile(rb'"[^"]*"|\w+|\S')


def clock_read_by(sql: str) -> str | None:
    """Return the first keyword or function that reads the clock. Strings and comments do not count."""
    encoded = (sql := printable(sql)).encode()
    starts = [start for start, token in duckdb.tokenize(sql) if token.name != "comment"]
    found = (_WORD.match(encoded, start) for start in starts)
    words = [word[0].decode("latin-1").strip('"').lower() for word in found if word]
    for place, word in enumerate(words):
        if word in _KEYWORDS:
            return word
        is_call = words[place + 1 : place + 2] == ["("]
        # With one argument, `age` counts up to today.
        if is_call and (word in _FUNCTIONS or (word == "age" and not _has_second_argument(words[place + 1 :]))):
            return f"{word}()"
    return None


def _has_second_argument(words: list[str]) -> bool:
    depth = 0
    for word in words:
        depth += (word == "(") - (word == ")")
        if depth == 0 or (depth, word) == (1, ","):
            return word == ","
    return False
