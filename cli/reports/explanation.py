"""Why a run failed, and what a test of that showed."""

from collections.abc import Sequence

from tracestore.cli.reports.document import (
    BLANK,
    Conclusion,
    Document,
    Facts,
    Inline,
    Next,
    Notice,
    Paragraph,
    Quoted,
    RunLink,
    left_out,
)
from tracestore.cli.reports.suggestions import command_line
from tracestore.cli.reports.text import counted, short
from tracestore.engine.analysis.diagnosis.explanation import CounterfactualResult, Explanation, Reason, Stated
from tracestore.engine.verdicts.criteria import DEFAULTS_ALONE
from tracestore.engine.verdicts.findings import Finding
from tracestore.engine.verdicts.rules import Basis
from tracestore.events.gaps import TEST
from tracestore.values import to_text

_CHARS_MAX = 400
_FINDINGS_MAX = 8
_OTHERS_MAX = 4

_BASES: dict[str, str] = {
    Basis.LABEL: "its label",
    Basis.EXPECTATIONS: "what its scenario expected",
    Basis.INVARIANTS: "the invariants",
}
_STYLES = {"confirmed": "bold green", "refuted": "bold red", "inconclusive": "bold yellow", "untested": "yellow"}


def explanation_document(found: Explanation, judging: Sequence[str]) -> Document:
    """An explanation. `judging` are the options that a suggested `explain` needs, to judge as this one did."""
    yield run_verdict(found.run_id, None if found.failed is None else not found.failed, found.basis, found.passed_by)
    if found.passed_by == DEFAULTS_ALONE:
        yield Paragraph(("To judge it by more, pass --invariant or --suite, label it, or record with --test.", "dim"))
    yield from _findings(found.failed_on)
    if found.reasons and found.test:
        yield from _reasons(found, found.test)
    elif found.failed and not found.observed:
        yield from (BLANK, Notice(("Its events do not show why.", "bold")))
    if found.observed:
        yield from (BLANK, Paragraph(("No cause is established. The log shows this:", "bold")))
        yield from _findings(found.observed)
    if found.stated:
        yield from _stated(found.stated)
    if children := found.troubled_children:
        yield from (BLANK, Paragraph(f"{counted(len(children), 'run')} inside it failed or had a call blocked."))
    run = short(found.run_id)
    commands = [command_line("explain", short(child), *judging) for child in children[:_OTHERS_MAX]]
    if found.test and found.test.run_id:
        commands.append(command_line("diff", run, short(found.test.run_id)))
    elif found.test and found.test.can_run:
        commands.append(command_line("explain", run, "--test", *judging))
    if found.failed and found.basis == f"score {TEST}":
        commands += [command_line("show", run), command_line("blame", run)]
    yield Next(commands or [command_line("show", run)])


def run_verdict(run_id: str, passed: bool | None, basis: str, passed_by: str | None = None) -> Conclusion:
    """Whether a run failed, and what decided that."""
    run: Inline = ["Run ", RunLink(run_id)]
    if passed is None:
        return Conclusion([run, " could not be judged"], [": ", Quoted(basis, _CHARS_MAX), "."])
    by: Inline = [
        ", by ",
        Quoted(passed_by, None) if passed_by else _BASES.get(basis) or ["its ", Quoted(basis, _CHARS_MAX)],
        ".",
    ]
    return Conclusion([run, " did not fail"], by, "passed") if passed else Conclusion([run, " failed"], by, "failed")


def _reasons(found: Explanation, test: CounterfactualResult) -> Document:
    first, *others = found.reasons
    yield BLANK
    if found.failed is None:
        yield Paragraph("Its events show this:")
    elif not found.failed:
        yield Paragraph("But a call was blocked, and no later call made up for it:")
    yield from _reason(first)
    yield BLANK
    yield Paragraph(("What if: ", "bold"), Quoted(first.counterfactual.change, _CHARS_MAX))
    yield from _test(test)
    for other in others[:_OTHERS_MAX]:
        yield BLANK
        yield from _reason(other, "Also ")
    if len(others) > _OTHERS_MAX:
        yield left_out(len(others) - _OTHERS_MAX)


def _findings(findings: list[Finding]) -> Document:
    for one in findings[:_FINDINGS_MAX]:
        yield Paragraph((f"{'' if one.seq is None else one.seq:>6}  ", "dim"), Quoted(one.text, _CHARS_MAX))
    if len(findings) > _FINDINGS_MAX:
        yield left_out(len(findings) - _FINDINGS_MAX, indent=8)


def _reason(reason: Reason, prefix: str = "") -> Document:
    doubt = " (only a lead: nothing ties it to a failure)" if reason.is_lead else ""
    kind = (reason.kind.replace("_", " "), "bold magenta")
    yield Paragraph(prefix, kind, ": ", Quoted(reason.cause, _CHARS_MAX), (doubt, "dim"))
    yield from _findings(reason.evidence)


def _test(test: CounterfactualResult) -> Document:
    yield Paragraph("  ", (test.status, _STYLES[test.status]), ": ", Quoted(test.detail, _CHARS_MAX), ".")
    if test.run_id is None:
        return
    answer: Inline = [Quoted(to_text(test.output), 200), "" if test.output_changed else " (as before)"]
    facts: dict[str, Inline | None] = {
        "fork": [RunLink(test.run_id), ", ", Quoted(str(test.terminal_reason), 40)],
        "result from": test.result_from or None,
        "answer": None if test.output is None else answer,
        "judged by": Quoted(test.judged_by, _CHARS_MAX) if test.judged_by else None,
    }
    yield Facts(facts, indent=2)


def _stated(stated: Stated) -> Document:
    yield BLANK
    yield Paragraph(
        "Its source says ", (Quoted(stated.kind, 40), "bold magenta"), ": ", Quoted(stated.cause, _CHARS_MAX)
    )
    change = [] if stated.counterfactual is None else [f"what if, untested: {to_text(stated.counterfactual)}"]
    yield from _findings([Finding(text, stated.seq) for text in [*stated.evidence, *change]])
