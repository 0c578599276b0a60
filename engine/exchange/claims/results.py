"""The result of each kind of claim. It holds figures and no prose, so that later releases give it too."""

from collections import Counter
from collections.abc import Callable
from itertools import islice
from typing import Any

from tracestore import engine
from tracestore.engine.exchange.claims.question import Question
from tracestore.engine.exchange.export.rows import row_objects
from tracestore.engine.verdicts.judgement import checked_under, outers_in
from tracestore.engine.verdicts.logged_coverage import coverage_model
from tracestore.errors import InputError, LimitError

ROWS_MAX = 10_000


def _sql(asked: Question) -> Any:
    result = engine.sql(asked.store, asked.claim.query or "", **asked.rules.keywords)
    if len(rows := list(islice(row_objects(result), ROWS_MAX + 1))) > ROWS_MAX:
        raise LimitError(f"it has more than {ROWS_MAX:,} rows. Claim a count or a sum of them")
    return rows


def _summary(asked: Question) -> Any:
    summary = engine.summarize(asked.store, asked.selection, **asked.rules.keywords)
    outcomes = "runs successes failures unknown success_rate scenarios pass_hat_k pass_hat_k_interval"
    spent = "model_calls input_tokens output_tokens cost cost_calls cost_usd unpriced_calls"
    return _fields(summary, f"{outcomes} {spent}") | {
        "flaky": len(summary.flaky),
        "tools": {tool.tool: _fields(tool, "calls errors unknown") for tool in summary.tools},
    }


def _check(asked: Question) -> Any:
    report = checked_under(asked.selection.traces(), asked.rules.for_check(), outers_in(asked.store))
    return _fields(report, "runs invariants") | {
        "violations": [_fields(violation, "run_id invariant seq") for violation in report.violations],
        "unknown": dict(Counter(unjudged.invariant for unjudged in report.unknown)),
    }


def _coverage(asked: Question) -> Any:
    model = coverage_model(asked.selection, given=asked.rules.spec.model)
    coverage = engine.measure_coverage(asked.selection.traces(), model)
    return _fields(coverage, "runs hit total bins") | {"unknown": len(coverage.unknown)}


def _score(asked: Question) -> Any:
    claim = asked.claim
    report = engine.score(
        asked.store, asked.rules.keywords["suite"], asked.selection, names=claim.names, tags=claim.tags
    )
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
        **asked.rules.keywords,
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
