"""Secrets in a column of a table, as a CSV file or a database's client prints one."""

import re
from collections.abc import Iterator

from tracestore.values.redaction.lazy_pattern import lazily
from tracestore.values.redaction.likeness import Form, is_secret
from tracestore.values.redaction.names import Holds, held_by

_HEADING = lazily(
    r"^(?=[\w \t|,\"]{0,400}?(?:passw|secret|key|token))"
    r"\|? *+\"?\w[\w \"]{0,40}+([|,\t])(?:[\w \"]{0,60}+\1?){1,40}+\r?$",
    re.MULTILINE,
)
_ROW = lazily(r"\n(.*)")
_RULE = lazily(r"[-+|:= ]+\r?")


def find_in_columns(text: str, lowered: str) -> Iterator[tuple[int, int]]:
    """Where the cells are that hold a secret, by their column's heading. `lowered` is the text in lower case."""
    place = 0
    while heading := _HEADING.search(lowered, place):
        separator, place = heading[1], heading.end()
        if heading[0].rstrip().endswith(","):
            continue  # It is a line of a list in a program.
        columns = [held_by(name.strip()) for name in text[heading.start() : place].split(separator)]
        while max(columns) > Holds.MAYBE and (row := _ROW.match(text, place)):
            cells, start = row[1].split(separator), row.start(1)
            if len(cells) != len(columns) and not _RULE.fullmatch(row[1]):
                break
            for cell, holds in zip(cells, columns, strict=False):
                value = cell.strip(' "\r')
                if holds > Holds.MAYBE and " " not in value and is_secret(value, holds, Form.LOOSE):
                    yield start + cell.index(value), start + cell.index(value) + len(value)
                start += len(cell) + 1
            place = row.end()
