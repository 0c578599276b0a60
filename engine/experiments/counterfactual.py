"""Test a counterfactual: fork the run with the change, and judge what comes of it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from tracestore.arguments import VolatileRule
from tracestore.engine.analysis.diagnosis.explanation import Counterfactual, CounterfactualResult
from tracestore.engine.analysis.diagnosis.reasons import BUDGETS
from tracestore.engine.experiments.counterfactual_result import weigh
from tracestore.engine.running.plan import Plan
from tracestore.engine.running.replay.live import what_goes_live
from tracestore.engine.running.replay.plan_checks import make_plan
from tracestore.engine.running.sandbox.settings import SandboxOptions
from tracestore.engine.running.subprocess.replay import confine, run_again
from tracestore.engine.scenarios.scenario import from_plain, mocked_tools
from tracestore.engine.scenarios.setting import DEADLINE_S, given_to
from tracestore.engine.verdicts.invariants.builtin import Invariant
from tracestore.errors import InputError, Unknown
from tracestore.store import Store
from tracestore.traces import ToolCall, Trace

# An agent that is let past its trouble may never stop.
_MORE_CALLS_MAX = 200


@dataclass(frozen=True)
class Leave:
    """What the user gives a fork, and lets it do."""

    command: Sequence[str] = ()
    result: Sequence[Any] = ()
    """One value, or nothing."""
    allow: Sequence[str] = ()
    live_tools: bool = False
    max_live_calls: int | None = None
    volatile: Iterable[VolatileRule] = ()
    deadline_s: float = DEADLINE_S
    network: Sequence[str] = ()
    sandbox: bool = True

    def lets_run(self, tool: str) -> bool:
        return self.live_tools or tool in self.allow


def experiment(
    store: Store,
    trace: Trace,
    change: Counterfactual,
    invariants: Sequence[Invariant],
    leave: Leave,
    announce: Callable[[str], None] | None,
) -> CounterfactualResult:
    """With no `announce`, this only says whether the fork could be made."""
    try:
        plan, result_from = _plan(trace, change, leave)
        if announce is None:
            return CounterfactualResult("untested", "no test was asked for", can_run=True, result_from=result_from)
        options = SandboxOptions(leave.sandbox)
        is_sandboxed = confine(store, trace, plan, options).is_closed
        live = what_goes_live(trace, _live(trace, plan), leave.max_live_calls, is_sandboxed=is_sandboxed)
        announce(f"a fork will call {live}")
        parent = _with_scenario_changed(trace, change)
        report = run_again(
            store, parent, plan, leave.command, None, options, deadline_s=leave.deadline_s, is_quiet=True
        )
    except (InputError, Unknown) as error:
        return CounterfactualResult("untested", str(error))
    if report.interrupted:
        raise KeyboardInterrupt
    return replace(weigh(store, trace, change, report, invariants), result_from=result_from)


def _plan(trace: Trace, change: Counterfactual, leave: Leave) -> tuple[Plan, str | None]:
    if trace.origin == "imported" and not leave.command:
        raise InputError("the run was imported, so there is no agent here to run again")
    if change.edit is None:
        raise InputError("it is a change to the agent or its setting, which a fork cannot make")
    if not (leave.command or trace.command or trace.scenario or trace.start.outer_run_id):
        raise InputError("the run was recorded from inside a program. To test it, give the command after --")
    options: dict[str, Any] = {"allow": leave.allow, "live_tools": leave.live_tools, "volatile": leave.volatile}
    options["network"] = leave.network
    result_from = None
    if change.tool is not None:
        given, result_from = _answer(trace, change, leave)
        options |= {"tool": change.tool, "provider_id": change.provider_id, **given}
    elif leave.result:
        raise InputError("the change is to no tool call, so it has no use for a result")
    if change.edit == "approve":
        options["decision"] = "approved"
    plan = make_plan(trace.stored, change.seq, options)
    plan.calls_max = 2 * (len(trace.tool_calls) + len(trace.model_calls)) + _MORE_CALLS_MAX
    plan.live_calls_max = leave.max_live_calls
    return plan, result_from


def _answer(trace: Trace, change: Counterfactual, leave: Leave) -> tuple[dict[str, Any], str]:
    """The fork's options that make the call work, and where its result then comes from."""
    own = [call for call in trace.tool_calls if call.tool == change.tool]
    wanted = (one for one in own if one.seq == change.seq and change.provider_id in (None, one.provider_id))
    if (call := next(wanted, None)) is None:
        raise InputError(f"the proposal at event {change.seq} has no tool call to fork at")
    if leave.result:
        return {"result": leave.result[0]}, "the result that you gave"
    if call.tool in mocked_tools(trace.scenario):
        scenario = from_plain(trace.stored.scenario)
        mock = next(mock for mock in (*scenario.mocks, *scenario.spare) if mock.tool == call.tool)
        if not (mock.rules or mock.parameters) or not mock.refusal(call.args):
            return {"result": mock.response(own.index(call), call.args)}, "its mock"
    elif leave.lets_run(call.tool) and call.witnessed:
        return _really_run(call, own, change), "the real tool"
    if equal := next((one for one in own if one.args == call.args and one.ok and not one.fault), None):
        return {"result": equal.result}, f"the equal call at event {equal.seq}"
    real = f", or let it run with --allow {call.tool}" * (call.witnessed and not trace.scenario)
    raise InputError(
        f"the log does not say what {call.tool} would have returned. To test it, give that with --result{real}"
    )


def _really_run(call: ToolCall, own: list[ToolCall], change: Counterfactual) -> dict[str, Any]:
    if change.edit == "approve":
        return {}
    if call is not own[0]:
        raise InputError(f"to run {call.tool} again would repeat its earlier calls too. Give its result with --result")
    return {"rerun": [call.tool]}


def _live(trace: Trace, plan: Plan) -> list[str]:
    real = ["any tool"] if plan.live_tools else [one for one in plan.allow if one not in mocked_tools(trace.scenario)]
    return ["the model, after the change"] * bool(trace.model_calls) + real


def _with_scenario_changed(trace: Trace, change: Counterfactual) -> Trace:
    """A fork takes its parent's scenario, whose budgets and faults would stop it just as before."""
    if (given := given_to(trace)) is None or change.tool is not None:
        return trace
    edit: dict[str, Any] = {"model_faults": []}
    if change.edit == "double_budget":
        name, budgets = BUDGETS[str(trace.terminal_reason)], given.scenario["budgets"]
        edit = {"budgets": budgets | {name: 2 * budgets[name]}}
    events = list(trace.stored.events)
    events[given.seq] = replace(given, scenario=given.scenario | edit)
    return Trace(events, lost_events=trace.lost_events, tagged=True)
