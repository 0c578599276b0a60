"""The figures of a set of runs."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from tracestore.engine.analysis.diagnosis.signs import failure_reasons
from tracestore.engine.analysis.summary.oversight import Approvals, LevelFigures, approvals, by_level, stated_reasons
from tracestore.engine.analysis.trials import RUNS_WITH_SCENARIO
from tracestore.engine.support.statistics import Trials, pass_hat_k
from tracestore.engine.verdicts.invariants.builtin import DEFAULT_INVARIANTS, Invariant
from tracestore.engine.verdicts.outcomes import Outcome, outcomes
from tracestore.errors import InputError
from tracestore.index.rows import CHOSEN, to_json
from tracestore.store import LABEL, Store
from tracestore.values import to_text

K_MAX = 10


class Flaky(msgspec.Struct, frozen=True):
    """A scenario with both passing and failing trials."""

    scenario_id: str | None
    task: str | None
    campaign: str | None
    agent: str | None
    successes: int
    trials: int
    passing_run: str
    failing_run: str


class ToolFigures(msgspec.Struct, frozen=True):
    tool: str
    calls: int
    errors: int
    unknown: int
    """Calls with no answer, or whose source does not say whether they failed."""
    error_rate: float | None
    """Among the calls whose outcome is known."""
    latency_ms_p50: float | None
    latency_ms_p95: float | None


class Summary(msgspec.Struct, frozen=True):
    runs: int
    successes: int
    failures: int
    unknown: int
    """Runs that could not be judged. No rate counts them."""
    unknown_reasons: dict[str, int]
    success_rate: float | None
    success_basis: dict[str, int]
    """How many runs a label, expectations, each score, and the invariants decided."""
    scenarios: int
    pass_hat_k: dict[str, float]
    pass_hat_k_interval: dict[str, tuple[float, float]]
    pass_hat_k_scenarios: dict[str, int]
    """How many scenarios had enough trials for each k."""
    flaky: list[Flaky]
    tools: list[ToolFigures]
    other_scores: list[str]
    """Scores that these runs have, and that decided none of them."""
    model_calls: int | None
    model_calls_with_tokens: int
    """The totals of tokens cover only these."""
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    model_latency_ms_p50: float | None
    model_latency_ms_p95: float | None
    duration_ms_p50: float | None
    duration_ms_p95: float | None
    by_level: dict[str, LevelFigures]
    failure_reasons: dict[str, int]
    """The failed runs by the kind that their events show, or as `untold`."""
    stated_reasons: dict[str, int]
    """The kinds that sources gave for their own runs."""
    approvals: Approvals | None


def summarize(
    store: Store,
    run_ids: Sequence[str] | None = None,
    *,
    invariants: Iterable[Invariant] = DEFAULT_INVARIANTS,
    score: str | None = None,
    max_k: int = K_MAX,
) -> Summary:
    """Summarise the runs with these ids, or all that `store.select()` gives."""
    run_ids = store.select() if run_ids is None else run_ids
    return _summary(store, run_ids, outcomes(store, run_ids, invariants, score), max_k)


def summarize_by(
    store: Store,
    by: str,
    run_ids: Sequence[str] | None = None,
    *,
    invariants: Iterable[Invariant] = DEFAULT_INVARIANTS,
    score: str | None = None,
    max_k: int = K_MAX,
) -> dict[str | None, Summary]:
    """A summary for each `campaign`, `agent`, `source`, `tag` or value of `tag:NAME`. Runs with none are under None."""
    if by not in ("campaign", "agent", "source", "tag") and not by.startswith("tag:"):
        raise InputError(f"cannot group by {by!r}: choose campaign, agent, source, tag or tag:NAME")
    run_ids = store.select() if run_ids is None else run_ids
    query = f"SELECT run_id, {'tags' if by.startswith('tag') else by} FROM runs WHERE {CHOSEN} ORDER BY logged_at"
    groups: defaultdict[str | None, list[str]] = defaultdict(list)
    for run_id, value in store.sql(query, [to_json(run_ids)]):
        for name in _tag_groups(json.loads(value or "{}"), by) if by.startswith("tag") else [value]:
            groups[name].append(run_id)
    judged = outcomes(store, run_ids, invariants, score)
    names = sorted(groups, key=lambda name: (name is None, name))
    return {name: _summary(store, groups[name], judged, max_k) for name in names}


def _tag_groups(tags: dict[str, Any], by: str) -> Sequence[str | None]:
    if by == "tag":
        return [name if value is True else f"{name}={to_text(value)}" for name, value in tags.items()] or [None]
    name = by.removeprefix("tag:")
    return [to_text(tags[name]) if name in tags else None]


def _summary(store: Store, run_ids: Sequence[str], judged: dict[str, Outcome], max_k: int) -> Summary:
    chosen = [to_json(run_ids)]
    results = [judged[run_id] for run_id in run_ids]
    verdicts = Counter(outcome.passed for outcome in results)
    trials, flaky = _scenarios(store, chosen, judged)
    ks = range(1, min(max((total for _, total in trials), default=0), max_k) + 1)
    estimates = {str(k): pass_hat_k(trials, k) for k in ks}
    tools = store.sql(
        f"""SELECT tool, count(*), count(*) FILTER (NOT ok), count(*) FILTER (ok IS NULL), avg((NOT ok)::INT),
            {_percentiles("latency_ms")} FROM tool_calls WHERE {CHOSEN} GROUP BY tool ORDER BY 2 DESC, tool""",
        chosen,
    )
    # Summed as decimals, so that the total does not depend on the order of the rows.
    [(model_calls, input_tokens, output_tokens, cost, *duration)] = store.sql(
        f"""SELECT sum(n_model_calls), sum(input_tokens), sum(output_tokens),
            sum(try_cast(cost AS DECIMAL(30, 12)))::DOUBLE, {_percentiles("duration_ms")} FROM runs WHERE {CHOSEN}""",
        chosen,
    )
    [latency] = store.sql(f"SELECT {_percentiles('latency_ms')} FROM model_calls WHERE {CHOSEN}", chosen)
    # A run whose total is not its calls' sum has it from its source, and that covers every call.
    [(with_tokens,)] = store.sql(
        f"""SELECT coalesce(sum(if(input_tokens IS DISTINCT FROM summed, n_model_calls, counted)), 0) FROM runs JOIN (
            SELECT run_id, sum(input_tokens) AS summed, count(input_tokens) AS counted FROM model_calls GROUP BY 1
        ) USING (run_id) WHERE {CHOSEN}""",
        chosen,
    )
    bases = Counter(basis for passed, basis, _ in results if passed is not None)
    names = store.sql(f"SELECT DISTINCT name FROM scores WHERE {CHOSEN} ORDER BY 1", chosen)
    return Summary(
        runs=len(run_ids),
        successes=verdicts[True],
        failures=verdicts[False],
        unknown=verdicts[None],
        unknown_reasons=dict(Counter(basis for passed, basis, _ in results if passed is None).most_common()),
        success_rate=verdicts[True] / (verdicts[True] + verdicts[False]) if trials else None,
        success_basis=dict(bases.most_common()),
        scenarios=len(trials),
        pass_hat_k={k: estimate.value for k, estimate in estimates.items()},
        pass_hat_k_interval={k: (estimate.low, estimate.high) for k, estimate in estimates.items()},
        pass_hat_k_scenarios={k: estimate.scenarios for k, estimate in estimates.items()},
        flaky=flaky,
        tools=[ToolFigures(*row) for row in tools],
        other_scores=[name for (name,) in names if name != LABEL and f"score {name}" not in bases],
        model_calls=model_calls,
        model_calls_with_tokens=with_tokens,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost=cost,
        model_latency_ms_p50=latency[0],
        model_latency_ms_p95=latency[1],
        duration_ms_p50=duration[0],
        duration_ms_p95=duration[1],
        by_level=by_level(store, chosen, judged),
        failure_reasons=failure_reasons(store, [run_id for run_id in run_ids if judged[run_id].passed is False]),
        stated_reasons=stated_reasons(store, chosen),
        approvals=approvals(store, chosen),
    )


def _percentiles(column: str) -> str:
    return f"quantile_cont({column}, 0.5), quantile_cont({column}, 0.95)"


def _scenarios(store: Store, chosen: list[str], judged: dict[str, Outcome]) -> tuple[list[Trials], list[Flaky]]:
    """Trials pool only within one campaign and agent."""
    query = f"""
        SELECT any_value(scenario_id), campaign, agent, list(run_id ORDER BY logged_at, run_id)
        FROM {RUNS_WITH_SCENARIO} WHERE {CHOSEN}
        GROUP BY campaign, agent, copy, coalesce(scenario, run_id) ORDER BY min(logged_at), 4"""
    trials, flaky = [], []
    for scenario_id, campaign, agent, run_ids in store.sql(query, chosen):
        passing = [run_id for run_id in run_ids if judged[run_id].passed]
        failing = [run_id for run_id in run_ids if judged[run_id].passed is False]
        if total := len(passing) + len(failing):
            trials.append(Trials(len(passing), total))
        if passing and failing:
            task = None if scenario_id is not None else to_text(store.trace(passing[0]).stored.task)
            flaky.append(Flaky(scenario_id, task, campaign, agent, len(passing), total, passing[0], failing[0]))
    return trials, flaky
