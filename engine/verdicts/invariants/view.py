"""The `violations` SQL view, which is computed whenever a query names it."""

import warnings
from collections.abc import Iterable
from functools import partial

from tracestore.engine.verdicts.invariants.builtin import DEFAULT_INVARIANTS, Invariant
from tracestore.engine.verdicts.invariants.check import check
from tracestore.errors import UnknownWarning
from tracestore.index.result import Result
from tracestore.index.snapshot import Parameters, Table
from tracestore.store import Store
from tracestore.traces import Violation

_OF_AGENTS = "origin IS DISTINCT FROM 'bundle'"
_COLUMNS = {"run_id": "VARCHAR", "invariant": "VARCHAR", "seq": "BIGINT", "detail": "VARCHAR"}


def violations(store: Store, invariants: Iterable[Invariant] = DEFAULT_INVARIANTS) -> Table:
    def rows() -> list[Violation]:
        report = check(store.selection(where=_OF_AGENTS, origins=["all"]).traces(), invariants)
        if report.unknown:
            first, runs = report.unknown[0], len({unjudged.run_id for unjudged in report.unknown})
            message = f"`violations` may lack rows: {runs} of {report.runs} runs could not be judged in full"
            warnings.warn(f"{message} ({first.invariant}: {first.reason})", UnknownWarning, stacklevel=2)
        return report.violations

    return Table(_COLUMNS, rows)


def sql(
    store: Store,
    query: str,
    parameters: Parameters = None,
    *,
    invariants: Iterable[Invariant] = DEFAULT_INVARIANTS,
    allow_files: bool = False,
) -> Result:
    """`Store.sql`, with these invariants behind the `violations` view."""
    view = partial(violations, invariants=tuple(invariants))
    return store.sql(query, parameters, allow_files=allow_files, views={"violations": view})
