"""An agent's run as a bundle: a case for each time that one of its tool calls ran the program.

Nothing is executed. `tool_calls` reads each call as a script or an edit. The `shell` follows scripts on paper, with
their `syntax` and what they print (`printing`), and keeps track of the `files`. Each run of the program that it finds
is one of the `invocations`, which becomes a case together with the files that it names.
"""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any, Literal

from tracestore.arguments import StrPath, as_list
from tracestore.engine.bundles.adapters.adapter import Adapted, BundleBuilder, Inexpressible
from tracestore.engine.bundles.adapters.agent.files import KnownFiles
from tracestore.engine.bundles.adapters.agent.invocations import CaseMaker
from tracestore.engine.bundles.adapters.agent.shell import Shell
from tracestore.engine.bundles.adapters.agent.syntax import Word
from tracestore.engine.bundles.adapters.agent.tool_calls import follow_call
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
    """Write a bundle of the times that an agent ran the program. `about` is what `BundleWriter` takes.

    Several runs are one campaign, which starts with the first. `names` are what the agent called the program: by
    default its id, or its binary's name. `cwd` is where the agent started. `shell` says whether the directory and the
    variables last from one call to the next.
    """
    traces = list({trace.id: trace for trace in map(store.trace, as_list(runs))}.values())
    if not traces:
        raise InputError("no run was given.")
    if cwd is not None and not cwd.startswith("/"):
        raise InputError(f"the agent's directory {cwd!r} is not an absolute path.")
    models = sorted({call.model for trace in traces for call in trace.model_calls if call.model})
    builder = BundleBuilder(
        out,
        about | {"program": program, "budget_s": budget_s},
        tool=traces[0].agent or "agent",
        family="agent",
        model=", ".join(models) or None,
        input_tokens=_total([trace.input_tokens for trace in traces]),
        output_tokens=_total([trace.output_tokens for trace in traces]),
    )
    defined = builder.writer.program
    called = frozenset(names) or frozenset({defined.id, PurePosixPath(defined.binary).name})
    start_us = min((event.ts for trace in traces for event in trace.events if event.ts is not None), default=None)
    if_none = f"no tool call ran {' or '.join(sorted(called))}. If it had another name, give that with --name."
    with builder.writing(if_none):
        for trace in traces:
            start = cwd or (trace.command and trace.command.cwd) or trace.tags.get("cwd") or _UNKNOWN_START
            _add_run(builder, trace, Shell(KnownFiles(), called, str(start)), shell, start_us)
    report = builder.report()
    report.notes += [
        f"run {short_id(trace.id)} may lack cases: {trace.cut_short}" for trace in traces if trace.cut_short
    ]
    return report


def _total(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def _add_run(builder: BundleBuilder, trace: Trace, shell: Shell, lasts: str | None, start_us: int | None) -> None:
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
            with builder.case(f"run {short_id(trace.id)}, event {call.seq}"):
                if isinstance(found, Inexpressible):
                    raise found
                if ts is None or start_us is None:
                    raise Inexpressible("the run does not say when the call was made")
                case = CaseMaker(shell.files, builder.writer.program.id, printed, builder.note).case(found)
                builder.add(f"{short_id(trace.id)}-{call.seq}-{number}", (ts - start_us) // 1000, "agent", **case)
