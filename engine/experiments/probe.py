"""Fork a good run at every tool call with every kind of fault, to see which single failures the agent survives."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from tracestore.arguments import StrPath, VolatileRule, as_list
from tracestore.engine.analysis.family import family
from tracestore.engine.experiments.repro import rules_of
from tracestore.engine.running.replay.live import what_goes_live
from tracestore.engine.running.replay.plan_checks import is_told, make_plan
from tracestore.engine.running.replay.report import ReplayReport
from tracestore.engine.running.sandbox.settings import Files, SandboxOptions
from tracestore.engine.running.subprocess.replay import confine, run_again
from tracestore.engine.scenarios.faults import TOOL_FAULTS, parse
from tracestore.engine.scenarios.scenario import mocked_tools
from tracestore.engine.scenarios.setting import DEADLINE_S
from tracestore.engine.verdicts.invariants.builtin import Invariant
from tracestore.engine.verdicts.invariants.check import check
from tracestore.engine.verdicts.invariants.failure_key import leading
from tracestore.errors import InputError, Unknown, short_id
from tracestore.recording.boundary import LIVE
from tracestore.store import Store
from tracestore.traces import ToolCall, Trace, Violation

# A fork may make this many calls more than its parent did. That is ample for a retry storm to show.
_MORE_CALLS_MAX = 30


class Probe(msgspec.Struct):
    seq: int
    tool: str
    fault: str
    verdict: Literal["survived", "failed", "unknown"]
    detail: str = ""
    run_id: str | None = None
    violations: list[Violation] = []
    output_changed: bool = False


class ProbeReport(msgspec.Struct):
    run_id: str
    probes: list[Probe] = []
    live_model_calls: int = 0
    live_tool_calls: int = 0


def probe(
    store: Store,
    run: str,
    command: Sequence[str] = (),
    *,
    faults: Sequence[str] = TOOL_FAULTS,
    persistent: bool = False,
    invariants: Iterable[Invariant] | None = None,
    volatile: Iterable[VolatileRule] = (),
    allow: Iterable[str] = (),
    live_tools: bool = False,
    in_sandbox: Iterable[str] = (),
    network: Iterable[str] = (),
    sandbox: bool = True,
    keep: StrPath | None = None,
    files: Files = "current",
    max_live_calls: int | None = None,
    deadline_s: float = DEADLINE_S,
    announce: Callable[[str], None] = lambda line: None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> ProbeReport:
    """Raises `Unknown` if the run made no tool call. `progress` is told how many forks are done, and of how many.

    `keep` gets a folder for each fork, named by its call and its fault.
    """
    trace = store.trace(run)
    rules = list(rules_of(trace)[1] if invariants is None else invariants)
    if broken := check(trace, rules).violations:
        raise InputError(f"the run {short_id(trace.id)} breaks {broken[0].invariant} already. Probe one that passed")
    outermost = (call for call in trace.stored.tool_calls if call.parent is None)
    calls = [call for call in outermost if call.witnessed or (is_told(call) and not persistent)]
    if not calls:
        inner = [short_id(child.id) for child in family(store, trace)[1:] if child.tool_calls]
        advice = f". Its child run {inner[0]} has some" if inner else ""
        raise Unknown(f"the run {short_id(trace.id)} has no tool call to fail{advice}")
    shared = {"volatile": as_list(volatile), "allow": allow, "live_tools": live_tools, "persistent": persistent}
    shared |= {"in_sandbox": as_list(in_sandbox), "network": as_list(network)}
    cells = [(call, fault) for call in calls for fault in as_list(faults)]
    plans = [make_plan(trace.stored, call.seq, _options(call, fault, shared)) for call, fault in cells]
    confinement = confine(store, trace, plans[0], options := SandboxOptions(sandbox, keep, files))
    announce(_announcement(trace, len(plans), plans[0].allow, live_tools, max_live_calls, confinement.is_closed))
    for warning in confinement.warnings:
        announce(f"warning: {warning}")
    report = ProbeReport(trace.id)
    for (call, fault), plan in zip(cells, plans, strict=True):
        progress(len(report.probes), len(plans))
        plan.calls_max = len(trace.tool_calls) + len(trace.model_calls) + _MORE_CALLS_MAX
        if max_live_calls is not None:
            plan.live_calls_max = max_live_calls - report.live_model_calls - report.live_tool_calls
        if keep is not None:
            name = f"{len(report.probes) + 1}-at-{call.seq}-{parse(fault)[0]}"
            options = options._replace(keep=Path(keep, name))
        forked = run_again(store, trace, plan, command, None, options, deadline_s=deadline_s, is_quiet=True)
        if forked.interrupted:
            raise KeyboardInterrupt
        report.live_model_calls += forked.calls.get(f"{LIVE} model", 0)
        report.live_tool_calls += forked.calls.get(f"{LIVE} tool", 0)
        report.probes.append(_judged(call, fault, trace, store.trace(forked.run_id), forked, rules))
    return report


def _options(call: ToolCall, fault: str, shared: dict[str, Any]) -> dict[str, Any]:
    return {**shared, "fault": fault, "tool": call.tool, "provider_id": None if call.witnessed else call.provider_id}


def _announcement(
    trace: Trace, forks: int, allow: list[str], live_tools: bool, calls_max: int | None, is_sandboxed: bool
) -> str:
    mocked = mocked_tools(trace.scenario)
    live = ["the model, after each fault"] if trace.model_calls else []
    live += ["any tool, for a call that the log lacks"] if live_tools else [one for one in allow if one not in mocked]
    called = what_goes_live(trace, live, calls_max, is_sandboxed=is_sandboxed)
    return f"{forks} fork{'s' * (forks != 1)} will call {called}"


def _judged(
    call: ToolCall, fault: str, parent: Trace, fork: Trace, forked: ReplayReport, rules: list[Invariant]
) -> Probe:
    checked = check(fork, rules)
    found = Probe(call.seq, call.tool, fault, "survived", "", fork.id, checked.violations, fork.output != parent.output)
    if not any(fired.target == call.tool for fired in fork.faults):
        found.verdict, found.violations = "unknown", []
        found.detail = forked.divergences[0].detail if forked.divergences else "the fault never fired"
    elif forked.refused and forked.unknown:  # The agent may have failed for want of the network.
        found.verdict, found.violations, found.detail = "unknown", [], forked.unknown[0]
    elif checked.violations:
        found.verdict, found.detail = "failed", leading(checked.violations).detail
    elif forked.divergences or checked.unknown:
        found.verdict = "unknown"
        found.detail = forked.divergences[0].detail if forked.divergences else checked.unknown[0].reason
    return found
