"""The rows of a query."""

import contextlib
import html
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from itertools import islice
from typing import Any

import duckdb

from tracestore.errors import TracestoreError
from tracestore.index.database import Connection

_ROWS_PER_FETCH = 512
_ROWS_SHOWN_MAX = 50
_CELL_CHARS_MAX = 200


class Result:
    """The rows of a query, which stream as they are fetched. A JSON column comes as its text.

    `df`, `pl` and `arrow` give every row, fetched or not, and leave none to fetch.
    """

    def __init__(
        self,
        cursor: Connection,
        sql: str,
        parameters: Any,
        translate: Callable[[duckdb.Error], Exception],
        needs: object = None,
        is_bulky: bool = False,
    ) -> None:
        """`needs` is kept alive, since the query may have to run again. A bulky row may hold a whole request."""
        self._needs = needs
        self._rows_per_fetch = 1 if is_bulky else _ROWS_PER_FETCH
        self._cursor = cursor.execute(sql, parameters)
        self._sql, self._parameters = sql, parameters
        self._translate = translate  # It also keeps alive the connection that the cursor came from.
        self.description = cursor.description
        self.columns = [column[0] for column in self.description]
        self.types = [str(column[1]) for column in self.description]
        self._ahead: deque[tuple[Any, ...]] = deque()
        self._is_spent = False
        self._read_ahead()  # So that most errors come from the query, where a corrupt index can still be replaced.

    def _read_ahead(self) -> bool:
        had = len(self._ahead)
        try:
            self._ahead.extend(() if self._is_spent else self._cursor.fetchmany(self._rows_per_fetch))
        except duckdb.Error as error:
            raise self._translate(error) from None
        return len(self._ahead) > had

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        while self._ahead or self._read_ahead():
            yield self._ahead.popleft()

    def fetchmany(self, size: int = 1) -> list[tuple[Any, ...]]:
        return list(islice(self, size))

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(iter(self), None)

    def fetchall(self) -> list[tuple[Any, ...]]:
        return list(self)

    def _repr_html_(self) -> str:
        """The next rows as a notebook shows them. They are still there to fetch."""
        while len(self._ahead) <= _ROWS_SHOWN_MAX and self._read_ahead():
            pass
        rows = [_html_row("th", self.columns), *(_html_row("td", row) for row in islice(self._ahead, _ROWS_SHOWN_MAX))]
        more = f"<p>The first {_ROWS_SHOWN_MAX} rows.</p>" if len(self._ahead) > _ROWS_SHOWN_MAX else ""
        # The classes keep MathJax from taking recorded dollar signs for formulas.
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>{more}'

    def df(self) -> Any:
        """A pandas DataFrame."""
        pandas = _library("pandas", "df")
        # DuckDB would round a 128-bit integer, such as a seed, to a float.
        huge = [place for place, kind in enumerate(self.types) if kind == "HUGEINT"]
        with self.relation() as relation:
            texts = ", ".join(
                f"{quoted(name)}::VARCHAR AS {quoted(name)}" for name in (relation.columns[n] for n in huge)
            )
            frame = (relation.project(f"* REPLACE ({texts})") if huge else relation).df()
        for place in huge:
            numbers = [int(text) if isinstance(text, str) else None for text in frame.iloc[:, place]]
            fits = all(number is None or number.bit_length() < 64 for number in numbers)
            frame.isetitem(place, pandas.array(numbers, dtype="Int64" if fits else object))
        return frame

    def pl(self) -> Any:
        """A Polars DataFrame."""
        polars = _library("polars", "pl")
        with self.relation() as relation:
            try:
                return polars.DataFrame(relation)  # DuckDB's own conversion needs pyarrow too.
            except polars.exceptions.ComputeError as error:  # It is the query's error, passed through Arrow.
                raise duckdb.Error(str(error)) from None

    def arrow(self) -> Any:
        """A pyarrow Table."""
        _library("pyarrow", "arrow")
        with self.relation() as relation:
            return relation.to_arrow_table()

    @contextlib.contextmanager
    def relation(self) -> Iterator[duckdb.DuckDBPyRelation]:
        """The query, to run again on the same snapshot: rows that were read ahead have lost their column types."""
        self._is_spent = True
        self._ahead.clear()
        try:
            self._cursor.abort()
            bare = re.sub(r";(\s|;|--[^\n']*)*\Z", "", self._sql)  # DuckDB makes a subquery of it.
            relation = self._cursor.sql(bare, params=self._parameters)
            # A projection numbers repeated names.
            yield relation if len(set(map(str.lower, self.columns))) == len(self.columns) else relation.project("*")
        except duckdb.Error as error:
            raise self._translate(error) from None


def _html_row(tag: str, values: Iterable[Any]) -> str:
    texts = ("NULL" if value is None else str(value) for value in values)
    cells = (text if len(text) <= _CELL_CHARS_MAX else text[:_CELL_CHARS_MAX] + "…" for text in texts)
    return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _library(name: str, method: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise TracestoreError(f"Result.{method}() needs {name}, which is not installed: pip install {name}") from None
