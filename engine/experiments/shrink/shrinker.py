"""Shrink a failing run's scenario to a local minimum."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from tracestore.arguments import StrPath, as_list
from tracestore.engine.campaigns.target import Target
from tracestore.engine.campaigns.workers import Worker
from tracestore.engine.experiments.repro import prepare_again
from tracestore.engine.experiments.shrink.attempts import Attempts
from tracestore.engine.experiments.shrink.passes import PASSES
from tracestore.engine.running.plan import Plan, volatile_parts
from tracestore.engine.running.replay.live import what_goes_live
from tracestore.engine.running.replay.plan_checks import make_plan
from tracestore.engine.running.sandbox.choice import for_running_again, reach_of
from tracestore.engine.running.sandbox.settings import Files, SandboxOptions
from tracestore.engine.running.subprocess.replay import run_again
from tracestore.engine.scenarios.scenario import Budgets, Scenario
from tracestore.engine.verdicts.invariants.builtin import DEFAULT_INVARIANTS, Invariant, name_of
from tracestore.engine.verdicts.invariants.check import check
from tracestore.engine.verdicts.invariants.failure_key import OVER_BUDGET, failure_key, leading
from tracestore.errors import InputError, Unknown, short_id
from tracestore.store import Store
from tracestore.traces import Trace, Violation
from tracestore.values import Plain

EVALUATIONS_MAX = 200

# An agent that is still going with this many times its budget is not merely short of it.
_AMPLE = 10

Verdict = Literal["minimal", "incomplete", "tight_budget", "not_reproduced"]


class Shrunk(msgspec.Struct):
    run_id: str
    """Of the smallest failing scenario, or the original run if nothing smaller failed."""
    parent_run_id: str
    verdict: Verdict
    violation: Violation
    before: Plain
    scenario: Plain
    """Both as the log holds them."""
    evaluations: int
    """How many times the agent was run."""
    from_log: int
    live_model_calls: int
    live_tool_calls: int
    reused_model_calls: int
    cost: float | None
    notes: list[str]


def shrink(
    store: Store,
    run: str,
    *,
    invariant: str | None = None,
    repeats: int = 1,
    spec: StrPath | None = None,
    target: StrPath | None = None,
    command: Sequence[str] = (),
    allow: Sequence[str] = (),
    live_tools: bool = False,
    network: Sequence[str] = (),
    sandbox: bool = True,
    keep: StrPath | None = None,
    files: Files = "current",
    max_live_calls: int | None = None,
    deadline_s: float | None = None,
    announce: Callable[[str], None] = lambda line: None,
) -> Shrunk:
    """A candidate counts as failing if any of `repeats` trials does. Raises `Unknown` if the run has no violation.

    A command runs in a sandbox. `keep` gets the folder as a replay of the smallest failing run leaves it.
    """
    if repeats < 1:
        raise InputError("repeats start at 1")
    original = store.trace(run)
    prepared, scenario = prepare_again(store, original, target, command, spec, deadline_s)
    rules = prepared.target.spec
    chosen = rules.choose([invariant] if invariant else prepared.assignments[0].setting.invariants)
    if not (violations := check(original, chosen).violations):
        raise Unknown(f"the run {short_id(original.id)} does not break {invariant or 'any invariant'}")
    allow = as_list(allow)
    plan = Plan(original.id, "strict", *volatile_parts(rules.volatile), live_tools=live_tools, allow=allow)
    plan.live_calls_max, plan.network = max_live_calls, as_list(network)
    assignment = replace(prepared.assignments[0], origin="shrink", campaign=original.campaign)
    if assignment.setting.command:
        confinement = for_running_again(
            store, [original], reach_of(plan, original), SandboxOptions(sandbox, keep, files)
        )
        assignment = replace(assignment, confinement=confinement.without_keeping())
    elif keep or network or files != "current":
        raise InputError("--keep, --network and --files are for the sandbox, which only a command runs in")
    announce(_announcement(original, scenario, plan, assignment.confinement.is_closed))
    with contextlib.closing(Worker(store.path)) as worker:
        attempts = Attempts(store, worker, assignment, plan, original)
        invariants = tuple(dict.fromkeys([*chosen, *rules.invariants]))
        shrinker = _Shrinker(prepared.target, attempts, invariants, repeats, original, leading(violations))
        shrunk = shrinker.run(scenario)
    if keep is not None:
        smallest = store.trace(shrunk.run_id)
        again = make_plan(smallest.stored, None, {"mode": "compare", "volatile": rules.volatile, "network": network})
        run_again(store, smallest, again, command, None, SandboxOptions(sandbox, keep, files), is_quiet=True)
    return shrunk


def _announcement(original: Trace, scenario: Scenario, plan: Plan, is_sandboxed: bool) -> str:
    live = ["the model, for requests that the log lacks"] if original.model_calls else []
    live += [
        mock.tool
        for mock in (*scenario.mocks, *scenario.spare)
        if mock.live and (plan.live_tools or mock.tool in plan.allow)
    ]
    return f"it will call {what_goes_live(original, live, plan.live_calls_max, is_sandboxed=is_sandboxed)}"


class _Shrinker:
    def __init__(
        self,
        target: Target,
        attempts: Attempts,
        invariants: Sequence[Invariant],
        repeats: int,
        original: Trace,
        violation: Violation,
    ) -> None:
        self._target, self._attempts, self._invariants = target, attempts, invariants
        self._repeats, self._original = repeats, original
        self._cause = failure_key(original, violation)
        self._notes: list[str] = []
        self.space = target.space
        self.trace, self._violation = original, violation

    def run(self, before: Scenario) -> Shrunk:
        self.best = before
        if (verdict := self._begin()) == "minimal":
            earlier = None
            while earlier is not self.best:
                earlier = self.best
                for shrink_pass in PASSES:
                    shrink_pass(self)
        attempts = self._attempts
        return Shrunk(
            self.trace.id, self._original.id, "incomplete" if attempts.stops else verdict, self._violation,
            self._original.stored.scenario, self.trace.stored.scenario,
            attempts.evaluations, attempts.from_log, attempts.live_model_calls, attempts.live_tool_calls,
            attempts.reused_model_calls, attempts.cost, [*self._notes, *attempts.stops],
        )  # fmt: skip

    def _begin(self) -> Verdict:
        """Budgets are relaxed before all else, or the result might be one that a sound agent fails too."""
        before, fired = self.best, {(fault.target, fault.kind, fault.at_call) for fault in self.trace.faults}
        faults = [(on, fault) for on, fault in before.faults() if (on, fault.kind, fault.at_call) in fired]
        latest = [fault.target for fault in self.trace.faults if fault.seq <= (self._violation.seq or 0) + 1][-1:]
        suspects = [(on, fault) for on, fault in faults if on in (self._cause.subject, *latest)]
        relaxed = replace(before, seed=None, budgets=self._relaxed(before.budgets))
        if any(self.accept(one) for one in (relaxed.with_faults(suspects), relaxed.with_faults(faults), relaxed)):
            return "minimal"
        roomy = self._attempts.trace(relaxed, 0)
        clock_ms = sum(fault.delay_ms or 0 for fault in roomy.faults)
        needs_more = before.budgets.spent(len(roomy.tool_calls) - 1, roomy.cost or 0, clock_ms)
        if self._cause.invariant == OVER_BUDGET and needs_more and not roomy.cut_short:
            self._notes.append(
                f"with room to spare the run ends as {roomy.terminal_reason}, at step {len(roomy.tool_calls)}, with "
                f"a cost of {roomy.cost or 0:.10g} and {clock_ms:.10g} ms ({short_id(roomy.id)})"
            )
            return "tight_budget"
        if not self.accept(replace(before, seed=None)):
            return "not_reproduced"
        self._notes.append("the failure needs its budgets, so they are kept")
        return "minimal"

    def _relaxed(self, own: Budgets) -> Budgets:
        if self._cause.invariant == OVER_BUDGET:
            own = Budgets(_AMPLE * own.max_steps, _AMPLE * own.max_cost, _AMPLE * own.wall_ms)
        choices = [own, Budgets(), *(self.space.budget_choices if self.space else ())]
        return Budgets(*(max(getattr(one, name) for one in choices) for name in Budgets.__struct_fields__))

    def accept(self, candidate: Scenario) -> bool:
        if candidate == self.best and self.trace is not self._original:
            return False
        if found := self._failure(candidate):
            self.best, (self.trace, self._violation) = candidate, found
        return bool(found)

    def accept_if_fair(self, candidate: Scenario) -> bool:
        if candidate == self.best or not self._failure(candidate):
            return False
        if any(candidate.faults()) and not self._broken_without_faults(candidate) <= self._broken_without_faults(
            self.best
        ):
            return False
        return self.accept(candidate)

    @property
    def is_about_repeating(self) -> bool:
        return self._cause.invariant in (OVER_BUDGET, "no_infinite_retry")

    @property
    def may_reword(self) -> bool:
        # No task excuses a crash or an endless loop. For other rules, only the run with no faults can tell.
        return any(self.best.faults()) or self._cause.invariant in map(name_of, DEFAULT_INVARIANTS)

    def _broken_without_faults(self, scenario: Scenario) -> set[str]:
        trace = self._attempts.trace(scenario.with_faults([]), 0)
        return {violation.invariant for violation in check(trace, self._invariants).violations}

    def _failure(self, candidate: Scenario) -> tuple[Trace, Violation] | None:
        if self._attempts.evaluations >= EVALUATIONS_MAX * self._repeats:
            self._attempts.stops[f"it gave up after {self._attempts.evaluations} evaluations"] = None
            return None
        # Constraints are about the space's own budgets and tools, which a candidate may have left behind.
        if self.trace is not self._original and not self._is_valid(candidate):
            return None
        for trial in range(self._repeats):
            trace = self._attempts.trace(candidate, trial)
            for violation in check(trace, self._invariants).violations:
                if self._is_same(trace, violation):
                    return trace, violation
        return None

    def _is_valid(self, candidate: Scenario) -> bool:
        with contextlib.suppress(InputError):
            return self._target.allows(candidate) or not self._target.allows(self.best)
        return True

    def _is_same(self, trace: Trace, violation: Violation) -> bool:
        cause, wanted = failure_key(trace, violation), self._cause
        is_any_budget = cause.invariant == wanted.invariant == OVER_BUDGET and "deadline" not in (cause[1], wanted[1])
        return cause == wanted or is_any_budget
