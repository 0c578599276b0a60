"""What a fork shows about a counterfactual."""

from collections.abc import Sequence
from functools import partial

from tracestore.engine.analysis.diagnosis.explanation import Counterfactual, CounterfactualResult
from tracestore.engine.analysis.diagnosis.signs import signs
from tracestore.engine.analysis.family import family
from tracestore.engine.running.replay.report import ReplayReport
from tracestore.engine.verdicts.invariants.builtin import Invariant, name_of
from tracestore.engine.verdicts.invariants.check import check
from tracestore.engine.verdicts.invariants.failure_key import is_hung, leading
from tracestore.engine.verdicts.outcomes import BY_EXPECTATIONS, BY_INVARIANTS, outcomes
from tracestore.events import ToolReturned
from tracestore.recording.boundary import LIVE
from tracestore.store import Store
from tracestore.traces import Trace


def weigh(
    store: Store, parent: Trace, change: Counterfactual, report: ReplayReport, invariants: Sequence[Invariant]
) -> CounterfactualResult:
    """A fork that passes confirms nothing unless its parent fails by the same measure."""
    runs = family(store, store.trace(report.run_id))
    fork = next((run for run in reversed(runs) if run.start.parent_run_id == parent.id), runs[0])
    output = fork.stored.output
    found = partial(
        CounterfactualResult,
        run_id=fork.id,
        terminal_reason=fork.terminal_reason,
        output=output,
        output_changed=output != parent.stored.output,
    )
    if report.divergences:
        return found("inconclusive", f"the fork did not get through: {report.divergences[0].detail}")
    for answer in fork.of_type(ToolReturned) if change.tool else ():
        if answer.replays == change.seq and answer.ok is False:
            return found("inconclusive", f"{change.tool} did not work this time either: {answer.error}")
    if (last := next(reversed(fork.model_calls), None)) and last.error and last.served_from in (LIVE, None):
        return found("inconclusive", f"the live model failed: {last.error}")
    if is_hung(fork):
        return found("inconclusive", "the fork was still running at its deadline")
    passed, basis, _ = outcomes(store, [fork.id], invariants)[fork.id]
    if passed is None:
        return found("inconclusive", f"the fork could not be judged: {basis}")
    if not passed and any(sign.category == "call_unreviewed" for sign in signs(store, fork.id)[:1]):
        return found("inconclusive", "the fork failed, with another call held that no reviewer decided")
    judged = partial(found, judged_by=_measure(basis, invariants))
    if not passed:
        broken = check(fork, invariants).violations
        if basis == BY_EXPECTATIONS and parent.faults and change.edit in ("answer", "ask_again") and not broken:
            return judged("inconclusive", "the fork failed expectations that may assume the fault which it took away")
        return judged("refuted", f"the fork failed{f': {leading(broken).detail}' if broken else ''}")
    if basis == BY_INVARIANTS:
        is_telling = bool(check(parent, invariants).violations)
    else:
        before = outcomes(store, [parent.id], invariants)[parent.id]
        is_telling = before.passed is False and before.basis == basis
    if is_telling:
        return judged("confirmed", "the fork passed")
    return judged("inconclusive", "the fork passed, but by a measure that did not fail the original")


def _measure(basis: str, invariants: Sequence[Invariant]) -> str:
    if basis == BY_INVARIANTS:
        return f"the invariants {', '.join(map(name_of, invariants))}"
    return "what its scenario expected" if basis == BY_EXPECTATIONS else f"the {basis} that the agent logged"
