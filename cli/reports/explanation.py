"""Why a run failed, for people."""

from collections.abc import Sequence

from tracestore.cli.reports.suggestions import command_line
from tracestore.cli.reports.terminal import say, suggest
from tracestore.cli.reports.text import counted, fold, short
from tracestore.engine.analysis.diagnosis.explanation import CounterfactualResult, Explanation, Reason, Stated
from tracestore.engine.verdicts.findings import Finding
from tracestore.engine.verdicts.outcomes import BY_EXPECTATIONS, BY_INVARIANTS, BY_LABEL
from tracestore.values import to_text

_CHARS_MAX = 400
_CLUES_MAX = 8
_OTHERS_MAX = 4

_BASES = {BY_LABEL: "its label", BY_EXPECTATIONS: "what its scenario expected", BY_INVARIANTS: "the invariants"}
_STYLES = {"confirmed": "bold green", "refuted": "bold red", "inconclusive": "bold yellow", "untested": "yellow"}


def print_explanation(found: Explanation, judging: Sequence[str]) -> None:
    """`judging` are the options that a suggested `explain` needs, to judge as this one did."""
    _print_verdict(found)
    if found.reasons and found.test:
        first, *others = found.reasons
        say()
        if not found.failed:
            say("Its events show this:" if found.failed is None else "But a call was blocked, and never made good:")
        _print_reason(first)
        say("\n", ("What if: ", "bold"), fold(first.counterfactual.change, _CHARS_MAX))
        _print_test(found.test)
        for other in others[:_OTHERS_MAX]:
            say()
            _print_reason(other, "Also ")
        if len(others) > _OTHERS_MAX:
            say((f"… and {len(others) - _OTHERS_MAX:,} more, which --json lists.", "dim"))
    elif found.failed:
        say("\n", ("Its events do not show why.", "bold yellow"))
    if found.stated:
        _print_stated(found.stated)
    if children := found.troubled_children:
        say(f"\n{counted(len(children), 'run')} inside it failed or had a call blocked.")
    run = short(found.run_id)
    steps = [("explain", short(child), *judging) for child in children[:_OTHERS_MAX]]
    if found.test and found.test.run_id:
        steps.append(("diff", run, short(found.test.run_id)))
    elif found.test and found.test.can_run:
        steps.append(("explain", run, "--test", *judging))
    suggest(*(command_line(*words) for words in steps or [("show", run)]))


def _print_verdict(found: Explanation) -> None:
    run, basis = f"Run {short(found.run_id)}", fold(found.basis, _CHARS_MAX)
    if found.failed is None:
        say((f"{run} could not be judged", "bold yellow"), f": {basis}.")
    else:
        headline = (f"{run} failed", "bold red") if found.failed else (f"{run} did not fail", "bold green")
        say(headline, f", by {_BASES.get(found.basis) or f'its {basis}'}.")
    _print_clues(found.failed_on)


def _print_clues(clues: list[Finding]) -> None:
    for clue in clues[:_CLUES_MAX]:
        say((f"{'' if clue.seq is None else clue.seq:>6}  ", "dim"), fold(clue.text, _CHARS_MAX))
    if len(clues) > _CLUES_MAX:
        say((f"        … and {len(clues) - _CLUES_MAX:,} more, which --json lists.", "dim"))


def _print_reason(reason: Reason, prefix: str = "") -> None:
    lead = (" (a lead: nothing ties it to a failure)" * reason.is_lead, "dim")
    say(prefix, (reason.kind.replace("_", " "), "bold magenta"), f": {fold(reason.cause, _CHARS_MAX)}", lead)
    _print_clues(reason.evidence)


def _print_test(test: CounterfactualResult) -> None:
    say("  ", (test.status, _STYLES[test.status]), f": {fold(test.detail, _CHARS_MAX)}.")
    if test.run_id is None:
        return
    answer = f"{fold(to_text(test.output), 200)}{'' if test.output_changed else ' (as before)'}"
    facts = {
        "fork": f"{short(test.run_id)}, {fold(str(test.terminal_reason), 40)}",
        "result from": test.result_from,
        "answer": test.output is not None and answer,
        "judged by": test.judged_by and fold(test.judged_by, _CHARS_MAX),
    }
    for name, text in facts.items():
        if text:
            say((f"  {name:<13}", "dim"), text)


def _print_stated(stated: Stated) -> None:
    say("\nIts source says ", (fold(stated.kind, 40), "bold magenta"), f": {fold(stated.cause, _CHARS_MAX)}")
    change = [] if stated.counterfactual is None else [f"what if, untested: {to_text(stated.counterfactual)}"]
    _print_clues([Finding(text, stated.seq) for text in [*stated.evidence, *change]])
