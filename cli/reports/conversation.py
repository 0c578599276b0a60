"""One run as a conversation."""

import shlex
import textwrap
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from rich.text import Text

from tracestore import FileChange, ModelCall, ToolCall, Trace, events
from tracestore.cli.reports.files import change_note, git_words, patch_lines
from tracestore.cli.reports.terminal import console, say, say_lines
from tracestore.cli.reports.text import counted, duration, exact, fold, inert, short
from tracestore.engine.scenarios.faults import HISTORY_FAULTS
from tracestore.events.lines import body
from tracestore.events.patches import brought_in
from tracestore.traces.files import commits_of
from tracestore.values import TAG, Plain, printable, to_text

_CHARS_MAX = 400
_LINES_MAX = 6
_LABEL_WIDTH = 10
_ROUTINE_EFFECTS = ("write", "process")

_ROLE_STYLES = {"user": "bold green", "assistant": "bold blue", "system": "bold"}


def print_run(trace: Trace, *, full: bool) -> None:
    conversation = Conversation(trace, full=full, width=console().width)
    say_lines(conversation.header())
    say()
    say_lines(conversation.lines())


class Conversation:
    def __init__(self, trace: Trace, *, full: bool, width: int) -> None:
        self._width = width
        self._trace = trace = trace.stored
        self._chars_max = None if full else _CHARS_MAX
        self._tools = {call.call_id: call for call in trace.tool_calls}
        self._models = {call.call_id: call for call in trace.model_calls}
        self._derived: dict[int, list[ToolCall]] = {}
        for call in trace.tool_calls:
            if isinstance(trace.events[call.seq], events.ModelReturned):
                self._derived.setdefault(call.seq, []).append(call)
        self._proposals = {proposal.proposal_id: proposal for proposal in trace.of_type(events.Proposal)}
        self._has_witness = trace.start.witnessing or any(call.witnessed for call in trace.tool_calls)
        self._last_piece = {piece.stream: piece.seq for piece in trace.of_type(events.Stdio)}
        self._changes = {change.seq: change for change in trace.file_changes}
        self._depths: dict[str | None, int] = {None: -1}
        self._said = {to_text(trace.task)} | {to_text(message.content) for message in trace.messages}

    def header(self) -> Iterator[Text]:
        trace, start = self._trace, self._trace.start
        facts = {"agent": start.agent, "campaign": start.campaign, "scenario": start.scenario_id, "trial": start.trial}
        facts |= {"seed": start.seed, "from": start.source, "parent": start.parent_run_id}
        if start.ts is not None and 0 <= start.ts < 2**57:
            facts["started"] = (
                f"{datetime.fromtimestamp(0, UTC) + timedelta(microseconds=start.ts):%Y-%m-%d %H:%M:%S} UTC"
            )
        facts |= {"tags": to_text(start.tags) if start.tags else None}
        yield Text.assemble(("run " + inert(trace.id), "bold"), "  ", self._ending())
        known = {name: str(value) for name, value in facts.items() if value is not None}
        yield Text("  ".join(f"{name} {fold(text, self._chars_max and 200)}" for name, text in known.items()), "dim")
        calls = {"tool_call": len(self._tools), "model_call": len(self._models)}
        totals = [
            counted(calls[kind], kind.replace("_", " ")) for kind in calls if kind not in (start.unrecorded or ())
        ]
        tokens = {"in": trace.input_tokens, "out": trace.output_tokens}
        totals += [f"{count:,} tokens {way}" for way, count in tokens.items() if count is not None]
        if trace.duration_ms is not None:
            totals.append(duration(trace.duration_ms))
        yield Text(", ".join(totals), "dim")
        if trace.cut_short:
            yield Text(trace.cut_short.capitalize() + ".", "yellow")
        if gaps := [gap for gap in trace.of_type(events.Gap) if gap.hides]:
            yield Text(f"The log has {counted(len(gaps), 'gap')}, which may hide {_hidden(gaps)}.", "yellow")

    def lines(self) -> Iterator[Text]:
        for event in self._trace.events:
            yield from self._event(event)

    def _ending(self) -> tuple[str, str]:
        reason = self._trace.terminal_reason
        return inert(reason or "ending not recorded"), "green" if reason == "completed" else "red" if reason else "dim"

    def _line(
        self, seq: int, label: str, style: str, text: str, *, depth: int = 0, note: str = "", tone: str = ""
    ) -> Text:
        indent = "  " * min(depth, 20)
        gutter = self._gutter(seq)
        head = Text.assemble(gutter, indent, (fold(label, 40).ljust(_LABEL_WIDTH - 1) + " ", style))
        folded = self._folded(text, len(gutter) + len(indent) + _LABEL_WIDTH)
        return Text.assemble(head, (folded, tone), ("  " * bool(text and note) + inert(note), "dim"))

    def _gutter(self, seq: int) -> Text:
        return Text(f"{seq:>4} ", "dim")

    def _folded(self, text: str, margin: int) -> str:
        room = max(self._width - margin, 20)
        lines = fold(text, self._chars_max, _LINES_MAX).split("\n")
        wrapped = [
            part for line in lines for part in (textwrap.wrap(line, room) if room < len(line) < 5000 else [line])
        ]
        return ("\n" + " " * margin).join(wrapped)

    def _event(self, event: events.Event) -> Iterator[Text]:
        seq = event.seq
        match event:
            case events.RunStarted():
                if event.task is not None and (self._trace.command is None or event.origin != "recorded"):
                    yield self._line(seq, "task", "bold", to_text(event.task))
            case events.Command():
                words = shlex.join(map(to_text, event.argv)) if isinstance(event.argv, list) else to_text(event.argv)
                commit = event.commit and f", at {event.commit[:10]}{' with changes' * event.dirty}"
                yield self._line(seq, "command", "bold", words, note=f"(in {to_text(event.cwd)}{commit or ''})")
            case events.ScenarioGiven():
                yield from self._scenario(seq, event.scenario)
            case events.Stdio():
                if seq == self._last_piece[event.stream]:
                    text = printable(self._trace.stdin if event.stream == "stdin" else self._trace.stdout)
                    yield self._line(seq, event.stream, "bold", text.rstrip(), note="(cut short)" * event.truncated)
            case events.Reading():
                text = fold(f"{event.name}: {to_text(event.value)}", self._chars_max and 120)
                yield self._line(seq, "read", "dim", text, tone="dim")
            case events.Mismatch():
                note = "" if event.nearest is None else f"(nearest in the parent: {event.nearest})"
                yield self._line(seq, "GUESS" if event.guessed else "STOP", "bold magenta", event.detail, note=note)
            case events.Message():
                yield self._line(seq, event.role, _ROLE_STYLES.get(event.role, "bold"), to_text(event.content))
            case events.ModelCalled():
                yield from self._model_call(self._models[event.call_id])
            case events.ToolCalled():
                depth = self._depths[event.call_id] = self._depths.get(event.parent, -1) + 1
                is_claim, is_open = (
                    self._has_witness and not event.witnessed,
                    self._tools[event.call_id].end_seq is None,
                )
                note = aside(["unwitnessed" * is_claim, "no result" * is_open])
                yield self._line(seq, "call", "cyan", call_text(event.tool, event.args), depth=depth, note=note)
            case events.ToolReturned() if event.call_id in self._tools:
                yield self._result(seq, self._tools[event.call_id])
            case events.Fault():
                yield self._line(
                    seq,
                    "FAULT",
                    "bold magenta",
                    f"{event.kind} injected into {event.target}",
                    depth=self._depths.get(event.call_id, 0),
                )
            case events.Proposal() if event.call_id and event.args is None and event.confidence is None:
                pass  # Its call has said it all.
            case events.Proposal():
                facts = [event.actor and f"by {event.actor}", event.effect]
                facts += [None if event.confidence is None else f"confidence {exact(event.confidence)}"]
                yield self._line(
                    seq,
                    "proposal",
                    "magenta",
                    event.action if event.args is None else call_text(event.action, event.args),
                    note=aside(facts),
                )
            case events.Decision():
                yield self._decision(event)
            case events.State():
                yield self._line(
                    seq, "state", "yellow", event.label + (f" {to_text(event.data)}" if event.data else "")
                )
            case events.Output():
                yield self._line(seq, "output", "bold", to_text(event.value))
            case events.Error():
                yield self._line(
                    seq,
                    "ERROR",
                    "bold red",
                    (event.traceback or event.error).rstrip() if self._chars_max is None else event.error,
                    tone="red",
                )
            case events.Score():
                note = ": ".join(filter(None, [event.by and f"by {event.by}", event.note]))
                yield self._line(seq, "score", "bold", f"{event.name} = {exact(event.value)}", note=note)
            case events.RunEnded():
                note = f"(exit status {event.exit_status})" if event.exit_status else ""
                yield self._line(seq, "end", "bold", self._ending()[0], tone=self._ending()[1], note=note)
            case events.ModelReturned():
                yield from self._derived_calls(seq)
            case events.BundleGiven():
                skipped = f"({event.skipped:,} past the budget)" if event.skipped else ""
                text = f"{counted(event.cases, 'case')}, run with {to_text(event.setting)}"
                yield self._line(seq, "bundle", "bold", text, note=skipped)
            case events.Universe():
                yield self._line(seq, "universe", "bold", f"{len(event.branches):,} branches")
            case events.CaseRan():
                yield self._case(event)
            case events.CoverageSnapshot():
                text = f"at {event.t_s:,} s, {event.covered:,} branches by {counted(event.cases, 'case')}"
                yield self._line(seq, "snapshot", "yellow", text)
            case events.Foreign():
                yield self._line(seq, "foreign", "dim", to_text(event.record), tone="dim")
            case events.Gap() | events.Effect() | events.FileChanged() | events.GitChanged():
                yield from self._beside_calls(event)
            case events.Chunk() | events.Charge() | events.Blob() | events.BranchSet() | events.Objects():
                pass  # Each belongs to a call, a case or a commit.
            case _:
                yield self._line(seq, event.type, "dim", to_text(body(event)), tone="dim")

    def _beside_calls(self, event: events.Event) -> Iterator[Text]:
        """What the run did outside its captured calls."""
        seq = event.seq
        match event:
            case events.Gap():
                note = f"(may hide {_hidden([event])})" if event.hides else ""
                yield self._line(seq, "GAP", "bold yellow", event.detail, tone="yellow", note=note)
            case events.Effect() if self._chars_max is None or event.kind not in _ROUTINE_EFFECTS:
                yield self._line(seq, "effect", "dim", f"{event.kind.replace('_', ' ')}: {event.target}", tone="dim")
            case events.FileChanged() if seq in self._changes:
                yield from self._file_change(self._changes[seq])
            case events.GitChanged():
                for commit_id, subject in commits_of(event):
                    yield self._line(seq, "commit", "yellow", subject, note=f"({short(commit_id)})")
                yield self._line(seq, "git", "dim", git_words(event), tone="dim")

    def _file_change(self, change: FileChange) -> Iterator[Text]:
        yield self._line(change.seq, change.change, "yellow", inert(change.path), note=change_note(change))
        margin = len(self._gutter(change.seq)) + _LABEL_WIDTH
        yield from patch_lines(change, full=self._chars_max is None, margin=margin)

    def _decision(self, decision: events.Decision) -> Text:
        proposal = self._proposals.get(decision.proposal_id)
        text = f"{decision.verdict} {proposal.action}" if proposal else decision.verdict
        text += f" to {decision.to}" if decision.to else ""
        text += "" if decision.args is None else f" as {to_text(decision.args)}"
        text += f": {decision.note}" if decision.note else ""
        who = decision.by or decision.authority
        facts = [
            "timed out" * decision.timed_out,
            who and f"by {'the agent ' * decision.by_agent}{who}",
            decision.method,
        ]
        facts += [None if decision.latency_ms is None else duration(decision.latency_ms)]
        tone = {"approved": "green", "rejected": "red", "aborted": "red"}.get(decision.verdict, "yellow")
        return self._line(decision.seq, "decision", "magenta", text, note=aside(facts), tone=tone)

    def _case(self, case: events.CaseRan) -> Text:
        """A sanitiser's report is private, and is shown only with the rest in full."""
        facts = [f"{case.case_id} at {duration(min(case.t_ms, 2**63))}: {case.status}", case.error]
        facts += [f"exit status {case.exit_status}" if case.exit_status else None]
        facts += [
            case.capped and f"over the cap on {case.capped}",
            f"{case.covered:,} branches" if case.covered else None,
        ]
        report = f"\n{case.stderr}" if case.stderr and self._chars_max is None else ""
        text, note = ", ".join(filter(None, facts)) + report, f"({duration(case.duration_ms)})"
        return self._line(case.seq, "again" if case.rerun else "case", "cyan", text, note=note)

    def _scenario(self, seq: int, scenario: Plain) -> Iterator[Text]:
        from tracestore.engine.scenarios.scenario import described

        try:
            parts = described(scenario)
        except (AttributeError, KeyError, TypeError, ValueError):  # Not of a shape that this release writes.
            parts = {"scenario": to_text(scenario)}
        for label, text in parts.items():
            if label != "task":
                yield self._line(seq, label, "bold", text, tone="dim")

    def _model_call(self, call: ModelCall) -> Iterator[Text]:
        depth = self._depths.get(call.parent, -1) + 1
        for role, text in self._unsaid(call):
            yield self._line(call.seq, role, _ROLE_STYLES.get(role, "bold"), text, depth=depth)
        reply = call.reply
        notes = [duration(call.latency_ms)] if call.latency_ms is not None else []
        if call.input_tokens is not None and call.output_tokens is not None:
            notes.append(f"{call.input_tokens:,}+{call.output_tokens:,} tokens")
        notes += [f"attempt {call.attempt}"] if (call.attempt or 1) > 1 else []
        notes += [f"stream {call.unfinished}"] if call.unfinished else []
        notes += [f"from {call.served_from}"] if call.served_from not in (None, "live") else []
        notes += [f"sent with changed {' and '.join(brought_in(call.patch))}"] if call.patch else []
        if call.error is not None:
            yield self._line(call.seq, "ERROR", "bold red", f"model: {call.error}", depth=depth, tone="red")
            return
        text = to_text(reply.text) or (to_text(reply.other) if reply.other and not reply.calls else "")
        if not text:
            wanted = ", ".join(requested.tool for requested in reply.calls)
            notes.insert(0, f"asks for {wanted}" if wanted else "says nothing")
        yield self._line(call.seq, "assistant", _ROLE_STYLES["assistant"], text, depth=depth, note=aside([*notes]))

    def _derived_calls(self, seq: int) -> Iterator[Text]:
        for call in self._derived.get(seq, ()):
            depth = self._depths.get(call.parent, -1) + 1
            yield self._line(seq, "call", "cyan", call_text(call.tool, call.args), depth=depth, note="(unwitnessed)")
            label, style = ("ERROR", "bold red") if call.ok is False else ("result", "cyan")
            yield self._line(seq, label, style, to_text(call.result), depth=depth, tone="dim")

    def _unsaid(self, call: ModelCall) -> Iterator[tuple[str, str]]:
        """What the system and the user said in a request, where no event has shown it."""
        if call.reconstructed or self._trace.lost_events:
            return
        added = brought_in(call.patch or {}).get(call.dialect.conversation, [])
        for turn in call.instructions() + [t for item in call.continuation()[1] for t in call.dialect.turns(item)]:
            if turn.role in ("system", "user") and turn.text and turn.text not in self._said:
                self._said.add(turn.text)
                yield turn.role, turn.text
        for turn in (turn for item in (added if isinstance(added, list) else ()) for turn in call.dialect.turns(item)):
            is_planted = call.fault in HISTORY_FAULTS
            text = " ".join([turn.text, *(call_text(one.tool, one.args) for one in turn.calls)]).strip()
            if (is_planted or (turn.role in ("system", "user") and text)) and text not in self._said:
                self._said.add(text)
                yield ("planted", f"{turn.role}: {text}") if is_planted else (turn.role, text)

    def _result(self, seq: int, call: ToolCall) -> Text:
        depth = self._depths.get(call.call_id, 0)
        # Name the call when other events have come between it and its answer.
        notes = [f"{call.tool} at {call.seq}"] if seq - call.seq > 1 + (call.fault is not None) else []
        notes += [duration(call.latency_ms)] if (call.latency_ms or 0) >= 1 else []
        notes += [f"from {call.served_from}"] if call.served_from not in (None, "live") else []
        note = f"({', '.join(notes)})" if notes else ""
        if call.ok is False:
            return self._line(seq, "ERROR", "bold red", call.error or "failed", depth=depth, note=note, tone="red")
        return self._line(seq, "result", "cyan", to_text(call.result), depth=depth, note=note, tone="dim")


def _hidden(gaps: list[events.Gap]) -> str:
    return fold(", ".join(dict.fromkeys(thing.replace("_", " ") for gap in gaps for thing in gap.hides)), 200)


def aside(facts: list[str | None]) -> str:
    return fold(f"({', '.join(filter(None, facts))})", 200) if any(facts) else ""


def call_text(tool: str, args: Plain) -> str:
    if not isinstance(args, dict) or TAG in args:
        return f"{tool}({'' if args is None else to_text(args)})"
    return f"{tool}({', '.join(f'{name}={to_text([value])[1:-1]}' for name, value in args.items())})"
