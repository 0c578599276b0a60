"""An agent's run: each time that one of its tool calls executed the program."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any, Literal

from tracestore.arguments import StrPath, as_list
from tracestore.engine.bundles.adapters.adapter import Adapted, Adapting, Inexpressible
from tracestore.engine.bundles.adapters.agent_tools import follow_call
from tracestore.engine.bundles.adapters.executions import CaseMaker
from tracestore.engine.bundles.adapters.shell import Shell
from tracestore.engine.bundles.adapters.shell_syntax import Word
from tracestore.engine.bundles.adapters.workspace import Workspace
from tracestore.errors import InputError, short_id
from tracestore.store import Store
from tracestore.traces import Trace
from tracestore.traces.unwitnessed import FAILING_FAULTS

_UNKNOWN_START = "/(start)"
_EXPORTED_EARLIER = "a variable that an earlier call exported (say whether it lasts, with --shell)"


def adapt_run(
    store: Store,
    runs: str | Iterable[str],
    out: StrPath,
    *,
    program: StrPath,
    budget_s: int,
    names: Iterable[str] = (),
    cwd: str | None = None,
    shell: Literal["kept", "fresh"] | None = None,
    **about: Any,
) -> Adapted:
    """Several runs are one campaign, which starts with the first. `about` is what `BundleWriter` takes.

    `names` are what the agent called the program: by default its id, or its binary's name. `cwd` is where the agent
    started. `shell` says whether the directory and the variables last from one call to the next.
    """
    traces = list({trace.id: trace for trace in map(store.trace, as_list(runs))}.values())
    if not traces:
        raise InputError("no run was given.")
    if cwd is not None and not cwd.startswith("/"):
        raise InputError(f"the agent's directory {cwd!r} is not an absolute path.")
    models = sorted({call.model for trace in traces for call in trace.model_calls if call.model})
    adapting = Adapting(
        out,
        about | {"program": program, "budget_s": budget_s},
        tool=traces[0].agent or "agent",
        family="agent",
        model=", ".join(models) or None,
        input_tokens=_total([trace.input_tokens for trace in traces]),
        output_tokens=_total([trace.output_tokens for trace in traces]),
    )
    defined = adapting.writer.program
    called = frozenset(names) or frozenset({defined.id, PurePosixPath(defined.binary).name})
    start_us = min((event.ts for trace in traces for event in trace.events if event.ts is not None), default=None)
    if_none = f"no tool call ran {' or '.join(sorted(called))}. If it had another name, give that with --name."
    with adapting.writing(if_none):
        for trace in traces:
            start = cwd or (trace.command and trace.command.cwd) or trace.tags.get("cwd") or _UNKNOWN_START
            _add_run(adapting, trace, Shell(Workspace(), called, str(start)), shell, start_us)
    report = adapting.report()
    report.notes += [
        f"run {short_id(trace.id)} may lack cases: {trace.cut_short}" for trace in traces if trace.cut_short
    ]
    return report


def _total(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def _add_run(adapting: Adapting, trace: Trace, shell: Shell, lasts: str | None, start_us: int | None) -> None:
    first_cwd = shell.cwd
    for call in trace.tool_calls:
        if call.fault in FAILING_FAULTS:  # It never reached the tool.
            continue
        if lasts == "fresh":
            shell.cwd, shell.exported = first_cwd, {}
        elif lasts is None:
            shell.exported = {name: Word(name, _EXPORTED_EARLIER) for name in shell.exported}
        ts, printed = trace.events[call.seq].ts, f"{call.result} {call.error}"
        for number, found in enumerate(follow_call(shell, call), 1):
            with adapting.case(f"run {short_id(trace.id)}, event {call.seq}"):
                if isinstance(found, Inexpressible):
                    raise found
                if ts is None or start_us is None:
                    raise Inexpressible("the run does not say when the call was made")
                case = CaseMaker(shell.files, adapting.writer.program.id, printed, adapting.note).case(found)
                adapting.add(f"{short_id(trace.id)}-{call.seq}-{number}", (ts - start_us) // 1000, "agent", **case)
