"""Call the real tools again, to see where recorded mocks have gone stale."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from tracestore.arguments import StrPath, VolatileRule, as_list
from tracestore.engine.campaigns.target import Target
from tracestore.engine.diffs.changes import Change, changes
from tracestore.engine.diffs.volatile import Mask
from tracestore.engine.running.replay.permissions import Permissions
from tracestore.engine.running.sources.awaitables import call_tool
from tracestore.engine.running.stops import Stopped
from tracestore.engine.scenarios.scenario import RecordedCall
from tracestore.recording.run import Run
from tracestore.recording.scope import Scope
from tracestore.recording.sources import Call, DecidingSource
from tracestore.recording.tool_calls import ToolCrossing
from tracestore.store import Store
from tracestore.values import Plain, canonical, encode, strings
from tracestore.values.redaction import PLACEHOLDER


class Drift(msgspec.Struct):
    """Whether the real tool still answers a recorded call as it did."""

    tool: str
    args: Plain
    verdict: Literal["fresh", "stale", "unknown"]
    detail: str = ""
    changes: list[Change] = []
    """A is the recording, and B the real tool."""


class DriftReport(msgspec.Struct):
    run_id: str | None
    """The run that holds the live calls."""
    calls: list[Drift]


class _AllowedTools(DecidingSource):
    """Stops a call of any other tool, since one that is allowed may call one that is not."""

    name = "drift"

    def __init__(self, allowed: Sequence[str]) -> None:
        self._allowed = allowed

    def decide(self, call: Call) -> Call:
        if call.kind == "tool" and call.target not in self._allowed:
            raise Stopped(call.target)
        return call


def drift(
    store: Store,
    target: StrPath,
    *,
    allow: Sequence[str] = (),
    live_tools: bool = False,
    max_live_calls: int | None = None,
    volatile: Iterable[VolatileRule] = (),
    announce: Callable[[str], None] = lambda line: None,
) -> DriftReport:
    """Repeat each recorded call in the target's space, on its TOOLS. Only tools that are allowed are called."""
    permissions = Permissions(allow=as_list(allow), live_tools=live_tools)
    loaded = Target(str(target))
    real, mask = loaded.tools(), Mask([*loaded.spec.volatile, *as_list(volatile)])
    recorded = [(tool.name, call) for tool in (loaded.space.tools if loaded.space else ()) for call in tool.recorded]
    report = DriftReport(None, [Drift(name, encode(call.args), "unknown") for name, call in recorded])
    due: list[tuple[Drift, RecordedCall]] = []
    for found, (name, call) in zip(report.calls, recorded, strict=True):
        if name not in real:
            found.detail = "the target's TOOLS does not have it"
        elif not permissions.lets_run(name):
            found.detail = f"to let it run, pass --allow {name} or --live-tools"
        elif any(map(PLACEHOLDER.search, strings(call.args))):
            found.detail = "its arguments held a secret, which the recording lacks"
        elif len(due) == max_live_calls:
            found.detail = "the limit on live calls was reached"
        else:
            due.append((found, call))
    if due:
        announce(f"it will call live: {', '.join(dict.fromkeys(found.tool for found, _ in due))} (calls: {len(due):,})")
        run = store.run("drift", task=str(target), sources=[] if live_tools else [_AllowedTools(permissions.allow)])
        run.start = run.start and replace(run.start, origin="replay")  # So that no selection takes it for the agent's.
        with run:
            for found, call in due:
                try:
                    _compare(found, call, _answer(run, found.tool, real[found.tool], call), mask, store)
                except Stopped as stop:
                    found.detail = f"it calls {stop.args[0]}. To let that run, pass --allow {stop.args[0]}"
        report.run_id = run.id
    for found in report.calls if store.redactor else ():
        found.args = store.redactor and store.redactor.clean(found.args)
    return report


def _answer(run: Run, name: str, tool: Callable[..., Any], call: RecordedCall) -> dict[str, Plain]:
    crossing = ToolCrossing(Scope(run), name, call.args, lambda changed: call_tool(tool, call.args))
    crossing.own_inner_seams()
    try:
        result = crossing.call()
        return {"result": encode(list(result) if crossing.streams else result)}
    except Exception as error:
        return {"error": encode(f"{type(error).__name__}: {error}")}


def _compare(found: Drift, call: RecordedCall, answer: dict[str, Plain], mask: Mask, store: Store) -> None:
    sides = [{"result": encode(call.response)}, answer]
    then, now = (mask.apply(store.redactor.clean(side) if store.redactor else side, (found.tool,)) for side in sides)
    found.verdict = "fresh" if canonical(then) == canonical(now) else "stale"
    found.changes = changes(then, now) if found.verdict == "stale" else []
