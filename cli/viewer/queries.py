"""Run SQL that came in a URL. It is done in a process of its own, since only that can always be stopped."""

import faulthandler
import subprocess
import sys
import warnings
from contextlib import redirect_stdout
from decimal import Decimal
from itertools import islice
from pathlib import Path

import msgspec

from tracestore import QueryError, Store, TracestoreError, engine
from tracestore.cli.viewer.site import Site
from tracestore.engine.exchange.export.rows import cell_text
from tracestore.values import printable

_SQL_LIMITS = "SET memory_limit = '2GB';"
_GRACE_S = 5


class _Question(msgspec.Struct):
    folder: str
    spec: str | None
    names: tuple[str, ...]
    time_limit_s: float
    query: str
    parameters: list[str] | None
    rows_max: int | None


class Rows(msgspec.Struct):
    columns: list[str] = []
    rows: list[list[str | None]] = []
    numeric: set[int] = set()
    warnings: list[str] = []
    error: str | None = None


def ask(site: Site, query: str, parameters: list[str] | None = None, rows_max: int | None = None) -> Rows:
    limit_s = site.time_limit_s
    question = _Question(str(site.store.path), site.spec_path, site.names, limit_s, query, parameters, rows_max)
    command = [sys.executable, "-P", "-m", __name__]
    try:
        done = subprocess.run(command, input=msgspec.json.encode(question), capture_output=True, timeout=limit_s)
    except subprocess.TimeoutExpired:
        raise QueryError(f"the query was stopped after {limit_s:g} s. `view --time-limit` allows more") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise QueryError(f"the query's process ended with status {done.returncode}: {said}")
    answer = msgspec.json.decode(done.stdout, type=Rows)
    if answer.error:
        raise QueryError(answer.error)
    return answer


def _answer(question: _Question) -> Rows:
    # It ends by itself too, in case the viewer is killed first.
    faulthandler.dump_traceback_later(question.time_limit_s + _GRACE_S, exit=True)
    store = Store(Path(question.folder), None, sql_limits=_SQL_LIMITS)
    try:
        with warnings.catch_warnings(record=True) as caught, redirect_stdout(sys.stderr):
            invariants = engine.load_spec(question.spec).choose(question.names)
            result = engine.sql(store, question.query, question.parameters, invariants=invariants)
            rows = list(islice(result, question.rows_max))
    except TracestoreError as error:
        return Rows(error=printable(error))
    numeric = {place for row in rows for place, cell in enumerate(row) if type(cell) in (int, float, Decimal)}
    cells = [[None if cell is None else cell_text(cell) for cell in row] for row in rows]
    return Rows(result.columns, cells, numeric, [printable(warning.message) for warning in caught])


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(_answer(msgspec.json.decode(sys.stdin.buffer.read(), type=_Question))))
