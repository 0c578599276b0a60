"""Campaigns at a glance: the list of them, and all that a page or a report says of one."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tracestore.engine.analysis.summary.figures import Flaky, Summary, summary_of
from tracestore.engine.diffs.compare import Diff, diff
from tracestore.engine.verdicts.invariants.check import CheckReport
from tracestore.engine.verdicts.judgement import Judgement
from tracestore.engine.verdicts.rules import Rules
from tracestore.engine.verdicts.verdict import Verdict
from tracestore.index.catalog import DEFAULT_ORIGINS
from tracestore.store import Store
from tracestore.traces import Violation

if TYPE_CHECKING:
    from collections.abc import Iterable

    from tracestore.engine.verdicts.scoring import ScoreReport

Tally = Counter[bool | None]
"""How many runs passed (True), failed (False) and could not be judged (None)."""

CAMPAIGNS = (
    "SELECT campaign, origin, string_agg(DISTINCT agent, ', ' ORDER BY agent) AS agents, count(*) AS runs, "
    "count(*) FILTER (terminal_reason <> 'completed') AS not_completed, sum(n_tool_calls) AS tool_calls, "
    "sum(input_tokens + output_tokens) AS tokens, strftime(max(logged_at), '%Y-%m-%d %H:%M') AS latest "
    "FROM runs GROUP BY 1, 2 ORDER BY max(logged_at) DESC, 1, 2"
)
"""A row for each campaign and origin, the newest first."""

_PARTINGS_MAX = 3
_JUDGED_EVENTS_MAX = 50_000

_NEWEST = f"""
    SELECT campaign, origin, list(run_id) FROM runs WHERE origin IN {DEFAULT_ORIGINS}
    GROUP BY 1, 2 HAVING sum(n_events) <= {_JUDGED_EVENTS_MAX}
    QUALIFY sum(sum(n_events)) OVER (ORDER BY max(logged_at) DESC, campaign, origin) <= {_JUDGED_EVENTS_MAX}"""

_TRIALS = """
    SELECT coalesce(any_value(scenario_id), left(any_value(scenario), 10)), agent, min(seed),
        list(run_id ORDER BY trial, logged_at, run_id)
    FROM trials LEFT JOIN (SELECT run_id, seed FROM runs WHERE origin = 'campaign') USING (run_id)
    GROUP BY campaign, agent, copy, scenario
    ORDER BY try_cast(any_value(scenario_id) AS BIGINT), 3, 1, 2, 4"""


def newest_tallies(store: Store, rules: Rules) -> dict[tuple[str | None, str], Tally]:
    """The outcomes of the newest campaigns, by name and origin. Few enough are judged to be quick on any store."""
    newest = store.sql(_NEWEST).fetchall()
    judged = Judgement(store, [run for *_, runs in newest for run in runs], rules).verdicts
    return {(name, origin): Tally(judged[run].passed for run in runs) for name, origin, runs in newest}


class GridRow(NamedTuple):
    """One agent's trials of one scenario."""

    scenario: str | None
    agent: str | None
    seed: int | None
    """Of a generated scenario, whose id is only a digest."""
    outcomes: dict[str, Verdict]

    @property
    def passed(self) -> int:
        return sum(bool(outcome.passed) for outcome in self.outcomes.values())


class Overview:
    """What there is to say of a campaign's runs, which are judged once for all of it."""

    def __init__(self, store: Store, run_ids: "Iterable[str]", rules: Rules) -> None:
        self._store, self._judgement = store, Judgement(store, run_ids, rules)

    @cached_property
    def summary(self) -> Summary:
        return summary_of(self._judgement)

    @property
    def checked(self) -> CheckReport:
        return self._judgement.checked

    @cached_property
    def scores(self) -> "ScoreReport | None":
        """The verdicts of its written scenarios, if it has any."""
        if not any(verdict.scored for verdict in self._judgement.verdicts.values()):
            return None
        from tracestore.engine.verdicts.scoring import score_report  # It imports pydantic.

        return score_report(self._judgement, self._judgement.rules.suite or ())

    @cached_property
    def grid(self) -> list[GridRow]:
        """Each scenario's trials, the lowest pass rate first."""
        judged = self._judgement.verdicts
        rows = [
            GridRow(scenario, agent, seed, {run: judged[run] for run in runs})
            for scenario, agent, seed, runs in self._judgement.selection.sql(_TRIALS)
        ]
        return sorted(rows, key=lambda row: row.passed / len(row.outcomes))

    @cached_property
    def agents(self) -> dict[str | None, Tally]:
        tallies = defaultdict[str | None, Tally](Counter)
        for row in sorted(self.grid, key=lambda row: row.agent or ""):
            tallies[row.agent].update(outcome.passed for outcome in row.outcomes.values())
        return dict(tallies)

    @property
    def headline_k(self) -> str | None:
        """The largest k above 1 that half the scenarios have, since a few with more trials should not set it."""
        counts = self.summary.pass_hat_k_scenarios
        common = [k for k, count in counts.items() if k != "1" and 2 * count >= self.summary.scenarios]
        return common[-1] if common else None

    @cached_property
    def broken(self) -> list[tuple[Violation, int]]:
        """The first violation of each invariant and how many runs break it, the commonest first."""
        by_name = defaultdict(list)
        for one in self.checked.violations:
            by_name[one.invariant].append(one)
        broken = [(own[0], len({one.run_id for one in own})) for own in by_name.values()]
        return sorted(broken, key=lambda pair: -pair[1])

    @cached_property
    def partings(self) -> list[tuple[Flaky, Diff]]:
        """A few flaky scenarios, each with the diff of a pass and a failure."""
        trace, volatile = self._store.trace, self._judgement.rules.spec.volatile
        flaky = self.summary.flaky[:_PARTINGS_MAX]
        return [(one, diff(trace(one.passing_run), trace(one.failing_run), volatile=volatile)) for one in flaky]

    def failed_examples(self, events_max: int) -> list[str]:
        """The failed runs that are no longer than this, with those that the overview names first."""
        run_ids = [one.run_id for one, _ in self.broken] + [one.failing_run for one, _ in self.partings]
        run_ids += [run for row in self.grid for run, outcome in row.outcomes.items() if outcome.passed is False]
        short = set(self._judgement.selection.where(f"n_events <= {events_max}"))
        return [run_id for run_id in dict.fromkeys(run_ids) if run_id in short]
