"""What `replay` and `fork` share: their options, and what they say before and after the agent's own output."""

import functools
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from tracestore import Store, engine
from tracestore.cli.options import sandbox
from tracestore.cli.options.common import Command, prints_aside, store_option, volatile_options, volatile_rules
from tracestore.cli.reports.differences import change_lines
from tracestore.cli.reports.files import text_difference_lines
from tracestore.cli.reports.suggestions import command_line
from tracestore.cli.reports.terminal import Part, say, say_lines, suggest
from tracestore.cli.reports.text import counted, fold, inert, short
from tracestore.engine.campaigns.rules import invariants_for_replay
from tracestore.engine.running.replay.blind_spots import refusal_text
from tracestore.engine.support.text import some_of
from tracestore.values import canonical

_DIVERGENCES_MAX = 10


def reruns(command: Command) -> Command:
    """The command gets `run`, `words`, `full`, `spec`, and the engine's options by their own names."""

    @click.argument("run")
    @click.argument("words", nargs=-1, metavar="[-- COMMAND...]", type=click.UNPROCESSED)
    @click.option(
        "--mode",
        type=click.Choice(["strict", "lenient", "compare"]),
        default="strict",
        help="At a mismatch: stop (the default), or guess the nearest answer and exit 1, or guess and exit 0.",
    )
    @click.option("--model", metavar="NAME", help="Ask this model in place of the agent's.")
    @click.option("--live-tools", is_flag=True, help="Let tools really act. The folder is still a copy.")
    @click.option(
        "--allow", metavar="TOOL", multiple=True, help="Let this tool really act when no recorded call equals its call."
    )
    @click.option("--rerun", metavar="TOOL", multiple=True, help="Always run this tool: a sub-agent, or local state.")
    @sandbox.in_sandbox_option
    @sandbox.sandbox_options
    @volatile_options
    @click.option("--spec", metavar="FILE", help="Its VOLATILE may differ too, and its INVARIANTS are reported on.")
    @click.option("--full", is_flag=True, help="Show every divergence, with whole values.")
    @store_option
    @functools.wraps(command)
    def with_rules(spec: str | None, fields: tuple[str, ...], patterns: tuple[str, ...], **rest: Any) -> Any:
        with prints_aside():
            loaded = engine.load_spec(spec)
        return command(spec=loaded, volatile=volatile_rules(loaded, fields, patterns), **rest)

    return with_rules


def _remark(*parts: Part) -> None:
    say(("tracestore: ", "dim"), *parts)


def announce(argv: Sequence[str], cwd: Path, warnings: list[str]) -> None:
    with prints_aside():
        _remark("running ", (inert(shlex.join(argv)), "cyan"), "" if cwd == Path.cwd() else f" in {inert(str(cwd))}")
        for warning in warnings:
            _remark((f"warning: {inert(warning)}", "yellow"))


def print_report(store: Store, report: engine.ReplayReport, spec: engine.Spec, *, full: bool) -> None:
    if report.refused:  # First, since it is the likely cause of whatever follows.
        _remark((inert(refusal_text(report.refused, "--network HOST")), "red" if report.divergences else "yellow"))
    groups = [] if report.interrupted else _grouped(report.divergences)
    for first, *alike in groups if full else groups[:_DIVERGENCES_MAX]:
        _print_divergence(report, first, len(alike), full)
    if not full and len(groups) > _DIVERGENCES_MAX:
        _remark((f"… and {len(groups) - _DIVERGENCES_MAX:,} more, which --full shows", "dim"))
    for note in report.notes:
        _remark((f"note: {inert(note)}", "yellow"))
    for doubt in report.unknown[:_DIVERGENCES_MAX]:
        _remark((f"not covered: {inert(doubt)}", "yellow"))
    run, parent = short(report.run_id), short(report.parent_run_id)
    reached = f". It reached {inert(some_of(report.reached))}" if report.reached else ""
    _remark(_verdict(report, f"{report.origin} {run}", parent), _calls_text(report.calls), reached)
    if not report.stopped and not report.interrupted:
        invariants = invariants_for_replay(store.trace(report.parent_run_id), spec)
        for violation in engine.check(store.trace(report.run_id), invariants).violations:
            _remark((f"it violates {fold(violation.invariant, 60)}", "red"), f": {fold(violation.detail, 160)}")
    if report.divergences or report.origin == "fork":
        suggest(command_line("diff", parent, run), command_line("show", run))


def _verdict(report: engine.ReplayReport, run: str, parent: str) -> Part:
    if report.interrupted:
        return f"{run} of {parent} was interrupted", "bold yellow"
    if report.divergences:
        outcome = "was stopped" if report.stopped else f"has {counted(len(report.divergences), 'divergence')}"
        return f"{run} of {parent} {outcome}", "bold red"
    if report.origin == "fork":
        return f"{run} of {parent} exited with status {report.exit_status}", "bold"
    if report.unknown:
        return f"{run} of {parent} has no divergence in what was captured, which is not all", "bold yellow"
    if report.reached or any(name.startswith("live") for name in report.calls):
        return f"{run} of {parent} has no divergence in what was frozen", "bold green"
    return f"{run} matches {parent}" + (" so far" if report.stopped else ""), "bold green"


def _grouped(divergences: list[engine.Divergence]) -> list[list[engine.Divergence]]:
    """One edit to a prompt is in every later request, and is worth reading once."""
    groups: dict[object, list[engine.Divergence]] = {}
    for divergence in divergences:
        changed = canonical([[change.path, change.a, change.b] for change in divergence.changes])
        groups.setdefault((divergence.detail, changed), []).append(divergence)
    return list(groups.values())


def _print_divergence(report: engine.ReplayReport, divergence: engine.Divergence, more: int, full: bool) -> None:
    notes = [f"run {short(divergence.run_id)}"] if divergence.run_id != report.run_id else []
    notes += [f"recorded event {divergence.recorded_seq}"] if divergence.recorded_seq is not None else []
    notes += ["answered by a guess"] if divergence.guessed else []
    notes += [f"{more:,} more like it"] if more else []
    _remark(
        (fold(divergence.detail, None if full else 400), "red"), (f"  ({', '.join(notes)})" if notes else "", "dim")
    )
    # A command's output is read by the line, as a patch is.
    outputs = [change for change in divergence.changes if divergence.kind in ("result", "file") and _is_output(change)]
    for change in outputs:
        say_lines(text_difference_lines(change.a, change.b, full=full, margin=4))
    others = [change for change in divergence.changes if change not in outputs]
    say_lines(change_lines(others, full=full, names=("recorded", "     now")))


def _is_output(change: engine.Change) -> bool:
    return isinstance(change.a, str) and isinstance(change.b, str) and "\n" in change.a + change.b


def _calls_text(calls: dict[str, int]) -> str:
    parts = []
    for source, label in (("recorded", "from the log"), ("live", "live")):
        counts = [
            counted(calls[name], f"{kind} call") for kind in ("model", "tool") if (name := f"{source} {kind}") in calls
        ]
        parts += [f"{' and '.join(counts)} {label}"] if counts else []
    return f": {', '.join(parts)}" if parts else ""
