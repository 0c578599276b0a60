"""The result of each kind of claim. It holds figures and no prose, so that later releases give it too."""

from collections import Counter
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

from tracestore import engine
from tracestore.archive.manifest import Claim
from tracestore.engine.exchange.export.rows import row_objects
from tracestore.engine.verdicts.expectations.suite import load_scenarios
from tracestore.engine.verdicts.spec import Spec
from tracestore.errors import InputError, LimitError
from tracestore.selection import Selection
from tracestore.store import Store
from tracestore.traces.stream import BUNDLE

ROWS_MAX = 10_000
OF_AGENTS = f"origin IS DISTINCT FROM '{BUNDLE}'"


class Question(NamedTuple):
    """A claim, with its rules loaded and its runs chosen."""

    claim: Claim
    store: Store
    selection: Selection
    spec: Spec
    suite: Any


def question_of(claim: Claim, store: Store, selected: list[str]) -> Question:
    """Load a claim's files from the archive that `store` is unpacked from. Those that are Python run."""
    from tracestore.engine.verdicts.protocols.loader import file_named

    if files := [name for name in claim.invariants if " " in name and file_named(name)]:
        raise InputError(f"its invariant {files[0]!r} names a file outside the archive. Give that as the spec")
    spec = engine.load_spec(claim.spec and store.path / claim.spec)
    suite = load_scenarios(store.path / claim.suite, may_name_files=False) if claim.suite else None
    return Question(claim, store, _runs_seen(store, claim, selected), spec, suite)


def _runs_seen(store: Store, claim: Claim, selected: list[str]) -> Selection:
    runs = store.selection(origins=["all"])
    if claim.kind == "sql":
        return runs
    runs = runs.among(selected).where(claim.where, campaign=claim.campaign)
    if claim.kind == "compare":
        sides = [str(claim.base), str(claim.candidate)]
        if absent := [side for side in sides if not runs.where(campaign=side)]:
            raise InputError(f"none of the selected runs is of the campaign {absent[0]!r}")
        return runs.where(campaign=sides, agent=claim.agent and [claim.agent, claim.base_agent or claim.agent])
    is_of_bundles = claim.kind == "bundle compare"
    runs = runs.among(engine.select_replays(store)) if is_of_bundles else runs.where(OF_AGENTS)
    if not (runs := runs.where(agent=claim.agent)):
        raise InputError("it selects none of the archive's runs")
    return runs


def _sql(asked: Question) -> Any:
    result = engine.sql(asked.store, asked.claim.query or "", spec=asked.spec)
    if len(rows := list(islice(row_objects(result), ROWS_MAX + 1))) > ROWS_MAX:
        raise LimitError(f"it has more than {ROWS_MAX:,} rows. Claim a count or a sum of them")
    return rows


def _summary(asked: Question) -> Any:
    summary = engine.summarize(asked.store, asked.selection, spec=asked.spec, score=asked.claim.score)
    outcomes = "runs successes failures unknown success_rate scenarios pass_hat_k pass_hat_k_interval"
    return _fields(summary, f"{outcomes} model_calls input_tokens output_tokens cost") | {
        "flaky": len(summary.flaky),
        "tools": {tool.tool: _fields(tool, "calls errors unknown") for tool in summary.tools},
    }


def _check(asked: Question) -> Any:
    report = engine.check(asked.selection.traces(), asked.claim.invariants or None, spec=asked.spec)
    return _fields(report, "runs invariants") | {
        "violations": [_fields(violation, "run_id invariant seq") for violation in report.violations],
        "unknown": dict(Counter(unjudged.invariant for unjudged in report.unknown)),
    }


def _coverage(asked: Question) -> Any:
    coverage = engine.measure_coverage(asked.selection.traces(), asked.spec.model)
    return _fields(coverage, "runs hit total bins") | {"unknown": len(coverage.unknown)}


def _score(asked: Question) -> Any:
    claim = asked.claim
    report = engine.score(asked.store, asked.suite, asked.selection, names=claim.names, tags=claim.tags)
    if not report.runs:
        raise InputError("no scored scenario applies to its runs. Give it a suite that has one")
    return _fields(report, "ok runs unmatched") | {
        "scenarios": [
            _fields(one, "name campaign agent verdict") | _fields(one.passes, "passed judged") | _fields(one, "invalid")
            for one in report.scenarios
        ]
    }


def _compare(asked: Question) -> Any:
    claim = asked.claim
    options = {
        name: value for name, value in _fields(claim, "agent base_agent strict alpha").items() if value is not None
    }
    report = engine.compare(
        asked.store.isolated(asked.selection.ids()),
        str(claim.base),
        str(claim.candidate),
        spec=asked.spec,
        suite=asked.suite,
        score=claim.score,
        **options,
    )
    if report.unpaired_reason:
        raise InputError(report.unpaired_reason)

    def sides(of: Any, names: str) -> dict[str, Any]:
        return {name: side and _fields(side, names) for name, side in _fields(of, "base candidate").items()}

    return {
        **_fields(report, "ok regression improvement paired p"),
        **sides(report, "runs pass_rate"),
        "unknown": len(report.unknown),
        "scenarios": [
            _fields(one, "name change") | sides(one, "passed judged invalid")
            for one in sorted(report.scenarios, key=lambda one: one.name)
        ],
    }


def _bundle_compare(asked: Question) -> Any:
    return [
        {
            **_fields(one, "program program_version track profile clock branch_total"),
            "systems": [_fields(system, "label budget_s n complete median min max") for system in one.systems],
            "pairs": [_fields(pair, "a b a12 u p only_a only_b shared") for pair in one.pairs],
            "left_out": len(one.left_out),
        }
        for one in engine.compare_replays(asked.store, asked.selection)
    ]


def _fields(report: object, names: str) -> dict[str, Any]:
    return {name: getattr(report, name) for name in names.split()}


RESULTS: dict[str, Callable[[Question], Any]] = {
    "sql": _sql,
    "summary": _summary,
    "check": _check,
    "coverage": _coverage,
    "score": _score,
    "compare": _compare,
    "bundle compare": _bundle_compare,
}
