"""Try a policy on stored runs. Nothing runs, and nobody is asked."""

from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from tracestore.engine.running.oversight.policy import Policy, Ruling
from tracestore.engine.running.oversight.policy_files import PolicyLike, load_policy
from tracestore.engine.running.oversight.spelling import Proofreader
from tracestore.engine.verdicts.invariants.necessity import calls_with_grounds, declared_level
from tracestore.engine.verdicts.known_tools import KnownTools
from tracestore.errors import Unknown, short_id
from tracestore.traces import ToolCall, Trace


class TriedCall(msgspec.Struct, frozen=True):
    """A stored call that the policy would stop, or that was stopped when it was made."""

    run_id: str
    seq: int
    tool: str
    verdict: str
    """`rejected` or `pending`, or `approved` for one that did not get through at the time."""
    authority: str | None
    why: str | None
    was: str | None
    """The last verdict that it got when it was made, if it was under a policy."""


class PolicyTrial(msgspec.Struct):
    """What a policy would have done to some runs."""

    runs: int = 0
    calls: int = 0
    verdicts: dict[str, int] = {}
    runs_affected: int = 0
    """How many runs have a call that would have been held or rejected."""
    findings: list[TriedCall] = []
    unused_rules: list[str] = []
    """The rules that decided no call."""
    misspellings: list[str] = []
    """A sentence for each name in the policy that is a near miss of a run's tool or parameter."""
    unknown: list[str] = []


def try_policy(traces: Iterable[Trace], policy: PolicyLike) -> PolicyTrial:
    """Rule on each call as it was made. After the first that is stopped, a real run might have gone another way."""
    loaded, trial, verdicts = load_policy(policy), PolicyTrial(), Counter[str]()
    unused = dict.fromkeys(rule.name or f"rule {number}" for number, rule in enumerate(loaded.rules, 1))
    for trace in traces:
        trial.runs += 1
        is_affected, reader = False, Proofreader(loaded, KnownTools.of(trace))
        trial.misspellings += [one for one in reader.mistakes() if one not in trial.misspellings]
        try:
            for call, ruling in _rulings(trace, loaded, reader):
                verdict = ruling.verdict
                verdicts[verdict] += 1
                unused.pop(ruling.authority or "", None)
                is_affected |= verdict != "approved"
                if verdict != "approved" or call.decision not in (None, "approved"):
                    tried = TriedCall(
                        trace.id, call.seq, call.tool, verdict, ruling.authority, ruling.why, call.decision
                    )
                    trial.findings.append(tried)
        except Unknown as reason:
            trial.unknown.append(f"run {short_id(trace.id)}: {reason}")
        trial.runs_affected += is_affected
    trial.calls, trial.verdicts, trial.unused_rules = verdicts.total(), dict(verdicts), list(unused)
    return trial


def _rulings(trace: Trace, policy: Policy, reader: Proofreader) -> Iterator[tuple[ToolCall, Ruling]]:
    unrecorded, level = trace.start.unrecorded or (), declared_level(trace)
    first_reply = next((call.seq for call in trace.model_calls if not call.error), None)
    if "tool_call" in unrecorded:
        raise Unknown("the source did not record tool calls")
    for call, grounds in calls_with_grounds(trace):
        if call.args is None and "args" in unrecorded and any(rule.args or rule.when for rule in policy.rules):
            raise Unknown("the source did not record its calls' arguments")
        args = call.asked if isinstance(call.asked, dict) else {}
        model_used = first_reply is not None and first_reply < call.seq
        yield call, reader.judge(call.tool, args, grounds, trace.agent, level, model_used=model_used)[1]
    if trace.cut_short:
        raise Unknown(trace.cut_short)
    if gap := trace.hiding("tool_calls"):
        raise Unknown(gap.detail)
