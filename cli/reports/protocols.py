"""Counterexamples, searches and learned machines, for people and as JSON."""

from typing import Any

import click
import msgspec

from tracestore.cli.reports.data import print_json
from tracestore.cli.reports.suggestions import command_line
from tracestore.cli.reports.terminal import Part, say, suggest, table
from tracestore.cli.reports.text import counted, fold, short
from tracestore.cli.status import Status, verdict
from tracestore.engine.verdicts.protocols.checks.explanation import CounterexampleExplanation, StepStatus
from tracestore.engine.verdicts.protocols.checks.verdicts import Deadlock, Livelock, Play
from tracestore.engine.verdicts.protocols.comparison import Conformance
from tracestore.engine.verdicts.protocols.exploration import Exploration
from tracestore.engine.verdicts.protocols.formats.writers import state_names
from tracestore.engine.verdicts.protocols.learner import CAVEAT, Learned
from tracestore.engine.verdicts.protocols.runs import Doubt
from tracestore.engine.verdicts.protocols.wording import after

_STEPS_MAX = 20
_LISTED_MAX = 6
_TRANSITIONS_MAX = 200
_MODELS = {"strong": "under strong bisimulation", "weak": "under weak bisimulation"}


def report_conformance(result: Conformance, as_json: bool, *, sides: tuple[str, str], claim: str) -> Status:
    print_notes(result.notes)
    if as_json:
        found = result.counterexample
        plain = found and {"trace": found.trace, **msgspec.to_builtins(found, order="deterministic")}
        print_json(msgspec.structs.asdict(result) | {"counterexample": plain})
    else:
        _print_conformance(result, sides, claim)
    return verdict(found=result.holds is False, unknown=result.holds is None)


def print_notes(notes: list[str]) -> None:
    for note in notes[:_STEPS_MAX]:
        click.echo(f"note: {fold(note, 300)}", err=True)


def _print_conformance(result: Conformance, sides: tuple[str, str], claim: str) -> None:
    model = _MODELS.get(result.model, f"in the {result.model} model")
    scope = f"{counted(result.runs, 'run')}, " * bool(result.runs) + f"{counted(result.states, 'state')} searched"
    if found := result.counterexample:
        say((f"{claim} does not hold {model}.", "bold red"))
        say(fold(found.summary, 1500))
        _print_steps(found, sides)
    elif result.holds:
        say((f"{claim} holds {model}", "bold green"), f" ({scope}).")
    else:
        say(("Unknown: no counterexample was found, but this is not a pass.", "bold yellow"))
    _print_doubts(result.unknown)
    if seen := result.seen_in:
        place = "" if seen.seq is None else f", event {seen.seq}"
        whose = "" if seen.key is None else f", for {fold(seen.key, 60)}"
        say(f"\nThis trace is in {counted(seen.runs, 'run')}, first in {short(seen.run_id)}{place}{whose}.")
        suggest(command_line("show", short(seen.run_id)))


def _print_steps(found: CounterexampleExplanation, sides: tuple[str, str]) -> None:
    if isinstance(play := found.raw_counterexample, Play):
        header = ["round", f"{sides[0]} is in", f"{sides[1]} is in", "move"]
        rows: list[list[Part]] = [
            [str(place), *map(str, states), f"the {sides[side]} does {fold(event, 60)}"]
            for place, (states, side, event) in enumerate(play.rounds, 1)
        ]
    else:
        header = ["step", "event", "", f"{sides[0]} offers", f"{sides[1]} offers"]
        rows = [
            [
                str(place),
                fold(step.event, 60),
                ("ok", "green") if step.status is StepStatus.OK else ("VIOLATION", "bold red"),
                _listed(sorted(step.spec_available)),
                _listed(sorted(step.impl_available)),
            ]
            for place, step in enumerate(found.annotated_trace)
        ]
    if rows:
        say()
        if len(rows) > _STEPS_MAX:
            say((f"… after {len(rows) - _STEPS_MAX:,} more, which --json lists:", "dim"))
        table(header, rows[-_STEPS_MAX:], numeric=[0])


def _listed(names: list[str]) -> str:
    more = f" (+{len(names) - _LISTED_MAX:,})" if len(names) > _LISTED_MAX else ""
    return ", ".join(fold(name, 60) for name in names[:_LISTED_MAX]) + more or "-"


def _print_doubts(doubts: list[Doubt]) -> None:
    for doubt in doubts[:_STEPS_MAX]:
        whose = f"{counted(doubt.runs, 'run')}, such as {short(doubt.run_id)}: " if doubt.run_id else ""
        say(("unknown: ", "yellow"), whose, fold(doubt.reason, 300))


def print_exploration(found: Exploration) -> None:
    for name, result in found.verdicts.items():
        match result.witness:
            case Deadlock(trace, state):
                where = fold(f"{after(trace)}, it can be in state {found.names.get(state, state)}", 800)
                say(("Deadlock: ", "bold red"), f"{where}, where it can do nothing and has not ended.")
            case Livelock(trace, loop):
                states = _listed([found.names.get(state, str(state)) for state in loop])
                where = f"{fold(after(trace), 800)}, silent steps can loop for ever"
                say(("Divergence: ", "bold red"), f"{where} through {'states' if loop[1:] else 'state'} {states}.")
            case _ if result.holds:
                say((f"No {name}", "bold green"), f" in {counted(result.states, 'state')}.")
    _print_doubts(found.unknown)


def _transitions(learned: Learned) -> list[tuple[str, str, str, int]]:
    names = state_names(learned.system)
    return [(names[one[0]], one[1], names[one[2]], learned.counts[one]) for one in learned.system.transitions]


def learned_json(learned: Learned) -> dict[str, Any]:
    return {
        "runs": learned.runs,
        "history": learned.history,
        "states": list(state_names(learned.system).values()),
        "transitions": [
            dict(zip(("source", "event", "target", "count"), one, strict=True)) for one in _transitions(learned)
        ],
        "novel_runs": learned.novel_runs,
        "notes": [CAVEAT],
        "unknown": learned.unknown,
    }


def print_learned(learned: Learned, *, with_transitions: bool) -> None:
    transitions = _transitions(learned)
    if with_transitions:
        rows: list[list[Part]] = []
        for place, (source, event, target, count) in enumerate(transitions[:_TRANSITIONS_MAX]):
            is_first = not place or transitions[place - 1][0] != source
            rows.append([fold(source, 80) if is_first else "", fold(event, 60), f"{count:,}", fold(target, 80)])
        table(["state", "event", "times", "leads to"], rows, numeric=[2])
        if len(transitions) > len(rows):
            say((f"… and {len(transitions) - len(rows):,} more, which --out and --json give.", "dim"))
        say()
    size = f"{counted(len(learned.system.states), 'state')} and {counted(len(transitions), 'transition')}"
    say((f"Learned {size} from {counted(learned.runs, 'run')}.", "bold"))
    say(CAVEAT)
    share = f"{learned.novel_runs:,} of the {counted(learned.runs, 'run')} ({learned.novel_runs / learned.runs:.0%})"
    say(f"A model of the others would refuse {share}. Expect about that share of further runs to look new.")
    _print_doubts(learned.unknown)
