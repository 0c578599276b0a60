"""A summary, for people."""

from tracestore.cli.reports.terminal import say, table
from tracestore.cli.reports.text import counted, duration, fold, short
from tracestore.engine import Summary
from tracestore.engine.analysis.diagnosis.signs import UNTOLD
from tracestore.engine.analysis.summary.oversight import ApprovalFigures, Approvals

_FLAKY_MAX = 8
_TOOLS_MAX = 20
_NAMES_MAX = 10

_BASES = {
    "label": "a person's label",
    "expectations": "what its scenario expected",
    "invariants": "no invariant violated",
}


def _percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"


def _amount(number: float | None) -> str:
    return (
        "-"
        if number is None
        else f"{number:,}"
        if isinstance(number, int)
        else f"{number:,.4f}".rstrip("0").rstrip(".")
    )


def print_summary(summary: Summary) -> None:
    _print_success(summary)
    if summary.pass_hat_k:
        say()
        rows = [
            [
                k,
                f"{value:.3f}",
                "{:.3f} to {:.3f}".format(*summary.pass_hat_k_interval[k]),
                f"{summary.pass_hat_k_scenarios[k]:,}",
            ]
            for k, value in summary.pass_hat_k.items()
        ]
        table(["k", "pass^k", "95% interval", "scenarios"], rows, numeric=[0, 1, 3])
    if summary.flaky:
        _print_flaky(summary)
    if summary.by_level:
        _print_levels(summary)
    if summary.stated_reasons or summary.failure_reasons.keys() - {UNTOLD}:
        _print_reasons(summary)
    if summary.approvals:
        _print_approvals(summary.approvals)
    if summary.tools:
        _print_tools(summary)
    say()
    tokens = f"{_amount(summary.input_tokens)} in, {_amount(summary.output_tokens)} out"
    if summary.model_calls_with_tokens < (summary.model_calls or 0):
        tokens += f", for the {counted(summary.model_calls_with_tokens, 'call')} whose usage was recorded"
    costs = {
        "model calls": summary.model_calls is not None and _amount(summary.model_calls),
        "tokens": (summary.input_tokens, summary.output_tokens) != (None, None) and tokens,
        "cost": summary.cost is not None and _amount(summary.cost),
        "model latency": _spread(summary.model_latency_ms_p50, summary.model_latency_ms_p95),
        "run duration": _spread(summary.duration_ms_p50, summary.duration_ms_p95),
    }
    for name, text in costs.items():
        say(f"{name:<15}", text or ("not recorded", "dim"))


def _spread(median: float | None, high: float | None) -> str:
    return "" if median is None else f"median {duration(median)}, 95th percentile {duration(high)}"


def _print_success(summary: Summary) -> None:
    judged = summary.successes + summary.failures
    if judged:
        headline = f"{summary.successes:,} of {counted(judged, 'run')} succeeded ({_percent(summary.success_rate)})"
        say((headline, "bold"), f", over {counted(summary.scenarios, 'scenario')}.")
    for basis, runs in summary.success_basis.items():
        meaning = _BASES.get(basis) or f"the {fold(basis, 80)} reaching 1"
        say((f"Success is {meaning}, for {counted(runs, 'run')}.", "dim"))
    if summary.other_scores:
        say((f"Scores not used: {fold(', '.join(summary.other_scores), 120)}. --score NAME chooses one.", "dim"))
    for reason, runs in list(summary.unknown_reasons.items())[:5]:
        say((f"{counted(runs, 'run')} could not be judged, and no rate counts them: {fold(reason, 200)}.", "yellow"))


def _print_flaky(summary: Summary) -> None:
    say("\n", (f"{counted(len(summary.flaky), 'flaky scenario')}", "bold"))
    rows = [
        [
            fold(flaky.scenario_id or flaky.task or "", 40),
            f"{flaky.successes}/{flaky.trials}",
            short(flaky.passing_run),
            short(flaky.failing_run),
        ]
        for flaky in summary.flaky[:_FLAKY_MAX]
    ]
    table(["scenario", "passed", "a pass", "a failure"], rows, numeric=[1])
    if len(summary.flaky) > _FLAKY_MAX:
        say((f"… and {len(summary.flaky) - _FLAKY_MAX:,} more, which --json lists.", "dim"))


def _print_levels(summary: Summary) -> None:
    rows = [
        [
            f"L{level}" if level.isdecimal() else fold(level, 20),
            *map(_amount, (one.runs, one.successes, one.failures, one.unknown)),
            _percent(one.success_rate),
            f"{one.proposals / one.runs:,.1f}",
            duration(one.duration_ms_mean),
        ]
        for level, one in summary.by_level.items()
    ]
    say()
    header = ["level", "runs", "passed", "failed", "unknown", "success", "proposals a run", "mean duration"]
    table(header, rows, numeric=range(1, len(header)))


def _print_reasons(summary: Summary) -> None:
    shown, stated = summary.failure_reasons, summary.stated_reasons
    kinds = [kind for kind in shown | stated if kind != UNTOLD]
    columns = {"failure reason": [fold(kind, 40) for kind in kinds], "runs": [f"{shown.get(k, 0):,}" for k in kinds]}
    if stated:
        columns["stated by the source"] = [f"{stated.get(kind, 0):,}" for kind in kinds]
    say()
    table(list(columns), zip(*columns.values(), strict=True), numeric=range(1, len(columns)))
    if untold := shown.get(UNTOLD):
        say((f"{counted(untold, 'failure')} with no plain sign. `explain` and `triage` look deeper.", "dim"))


def _print_approvals(whole: Approvals) -> None:
    fates = {"approved": whole.approved, "rejected": whole.rejected, "sent back": whole.sent_back, "open": whole.open}
    say("\n", (counted(whole.proposals, "proposal"), "bold"), f": {_tally(fates)}.")
    if whole.reviews:
        fates = {"approved": whole.reviews_approved, "rejected": whole.reviews_rejected}
        fates |= {"timed out": whole.reviews_timed_out}
        fates |= {"open or sent back": whole.reviews - sum(fates.values())}
        say(f"{whole.reviews:,} held for review ({_percent(whole.review_rate)}): {_tally(fates)}.")
    if times := _spread(whole.decision_ms_p50, whole.decision_ms_p95):
        say(f"Time to a decision: mean {duration(whole.decision_ms_mean)}, {times}.")
    for role, groups in {"actor": whole.by_actor, "reviewer": whole.by_reviewer}.items():
        if groups:
            _print_approvals_by(role, groups)


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def _print_approvals_by(role: str, groups: dict[str, ApprovalFigures]) -> None:
    rows = [
        [
            fold(name, 40),
            *map(_amount, (one.proposals, one.approved, one.rejected)),
            _percent(one.approval_rate),
            _amount(one.reviews),
            duration(one.decision_ms_p50),
        ]
        for name, one in list(groups.items())[:_NAMES_MAX]
    ]
    say()
    table([role, "proposals", "approved", "rejected", "approval", "held", "median wait"], rows, numeric=range(1, 7))
    if len(groups) > _NAMES_MAX:
        say((f"… and {len(groups) - _NAMES_MAX:,} more, which --json lists.", "dim"))


def _print_tools(summary: Summary) -> None:
    tools = summary.tools[:_TOOLS_MAX]
    columns = {
        "tool": [fold(tool.tool, 50) for tool in tools],
        "calls": [f"{tool.calls:,}" for tool in tools],
        "errors": [f"{tool.errors:,}" for tool in tools],
        "error rate": [_percent(tool.error_rate) for tool in tools],
    }
    if any(tool.unknown for tool in tools):
        columns["outcome unknown"] = [f"{tool.unknown:,}" for tool in tools]
    if any(tool.latency_ms_p50 is not None for tool in tools):
        columns["median"] = [duration(tool.latency_ms_p50) for tool in tools]
        columns["95th pct"] = [duration(tool.latency_ms_p95) for tool in tools]
    say()
    table(list(columns), zip(*columns.values(), strict=True), numeric=range(1, len(columns)))
    if len(summary.tools) > _TOOLS_MAX:
        say((f"… and {len(summary.tools) - _TOOLS_MAX:,} more, which --json lists.", "dim"))


def print_groups(by: str, groups: dict[str | None, Summary]) -> None:
    """Side by side, with the largest k that every group has."""
    k = min((len(summary.pass_hat_k) for summary in groups.values() if summary.pass_hat_k), default=1)
    header = [by, "runs", "success", f"pass^{k}", "flaky", "tool errors", "tokens", "median"]
    columns = zip(header, *(_group_row(name, summary, str(k)) for name, summary in groups.items()), strict=True)
    names, *rows = zip(*(column for column in columns if set(column[1:]) != {"-"}), strict=True)
    table(names, rows, numeric=range(1, len(names)))


def _group_row(name: str | None, summary: Summary, k: str) -> list[str]:
    known = sum(tool.calls - tool.unknown for tool in summary.tools)
    return [
        "(none)" if name is None else fold(name, 40),
        f"{summary.runs:,}",
        _percent(summary.success_rate),
        _estimate(summary, k),
        f"{len(summary.flaky):,}",
        _percent(sum(tool.errors for tool in summary.tools) / known if known else None),
        _amount(None if summary.input_tokens is None else summary.input_tokens + (summary.output_tokens or 0)),
        duration(summary.duration_ms_p50),
    ]


def _estimate(summary: Summary, k: str) -> str:
    if k not in summary.pass_hat_k:
        return "-"
    low, high = summary.pass_hat_k_interval[k]
    return f"{summary.pass_hat_k[k]:.2f} ({low:.2f}-{high:.2f})"
