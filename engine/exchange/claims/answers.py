"""Work out a claim's result. It is done in a child process, under a time limit."""

import tempfile
import warnings
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tracestore import engine
from tracestore.archive.manifest import Claim
from tracestore.engine.exchange.export.rows import json_text, row_objects
from tracestore.engine.support.children import ChildDied, call_in_child
from tracestore.errors import InputError, LimitError, TracestoreError
from tracestore.limits import MIB
from tracestore.selection import Selection
from tracestore.store import Store

ROWS_MAX = 10_000
_RESULT_BYTES_MAX = 16 * MIB
# One thread gives rows, and adds floats, in the same order each time.
_SQL_LIMITS = "SET threads = 1; SET memory_limit = '4GB';"


class ClaimResult(NamedTuple):
    """What a claim gives when it is worked out."""

    result: Any = None
    error: str | None = None
    """Why the claim has no result on these runs."""
    stopped: str | None = None
    """Why it could not be found out."""
    runs: int | None = None
    """How many runs the result is over."""


def answer(folder: Path, claim: Claim, selected: list[str], time_limit_s: float | None) -> ClaimResult:
    """Return the result of `claim` on the unpacked archive in `folder`. A claim with a spec runs the code in it."""
    with tempfile.TemporaryDirectory(prefix="tracestore-claim-") as scratch:
        call = partial(_encoded_answer, folder, msgspec.structs.replace(claim, result=None), selected)
        try:
            return msgspec.json.decode(call_in_child(call, time_limit_s, cwd=scratch), type=ClaimResult)
        except TimeoutError:
            return ClaimResult(stopped=f"it did not finish within {time_limit_s:g} s")
        except ChildDied as death:
            return ClaimResult(stopped=f"its process {death}")


def _runs_seen(store: Store, claim: Claim, selected: list[str]) -> Selection:
    runs = store.selection(origins=["all"])
    if claim.kind == "sql":
        return runs
    runs = runs.where(claim.where, campaign=claim.campaign, agent=claim.agent).among(selected)
    if not runs:
        raise InputError("it selects none of the archive's runs")
    return runs


def _result(store: Store, claim: Claim, selection: Selection) -> Any:
    """Work out a result. It holds figures and no prose, and never gains a field, so later releases give it too."""
    spec = engine.load_spec(claim.spec and store.path / claim.spec)
    if claim.kind == "sql":
        rows = list(islice(row_objects(engine.sql(store, claim.query or "", invariants=spec.invariants)), ROWS_MAX + 1))
        if len(rows) > ROWS_MAX:
            raise LimitError(f"it has more than {ROWS_MAX:,} rows. Claim a count or a sum of them")
        return rows
    if claim.kind == "coverage":
        coverage = engine.measure_coverage(selection.traces(), spec.model)
        return _fields(coverage, "runs hit total bins") | {"unknown": len(coverage.unknown)}
    if claim.kind == "check":
        report = engine.check(selection.traces(), spec.choose(claim.invariants))
        return _fields(report, "runs invariants") | {
            "violations": [_fields(violation, "run_id invariant seq") for violation in report.violations],
            "unknown": dict(Counter(unjudged.invariant for unjudged in report.unknown)),
        }
    summary = engine.summarize(store, selection, invariants=spec.invariants, score=claim.score)
    outcomes = "runs successes failures unknown success_rate scenarios pass_hat_k pass_hat_k_interval"
    return _fields(summary, f"{outcomes} model_calls input_tokens output_tokens cost") | {
        "flaky": len(summary.flaky),
        "tools": {tool.tool: _fields(tool, "calls errors unknown") for tool in summary.tools},
    }


def _fields(report: object, names: str) -> dict[str, Any]:
    return {name: getattr(report, name) for name in names.split()}


def _encoded_answer(folder: Path, claim: Claim, selected: list[str]) -> bytes:
    warnings.simplefilter("ignore")
    try:
        store = Store(folder, None, sql_limits=_SQL_LIMITS)
        selection = _runs_seen(store, claim, selected)
        text = json_text([_result(store, claim, selection), None, None, len(selection)])
        if len(text) > _RESULT_BYTES_MAX:
            raise LimitError(f"its result is over the limit of {_RESULT_BYTES_MAX // MIB} MiB")
    except TracestoreError as error:
        cause = str(error).replace(f"{folder}/", "")
        text = json_text(ClaimResult(stopped=cause) if "Out of Memory" in cause else ClaimResult(error=cause))
    return text.encode(errors="backslashreplace")
