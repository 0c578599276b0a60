"""Two campaigns side by side: for the terminal, a pull request's comment, the viewer and JUnit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracestore.cli.reports.criteria import criteria_text
from tracestore.cli.reports.differences import parting_lines
from tracestore.cli.reports.document import (
    BLANK,
    Conclusion,
    Details,
    Document,
    Doubts,
    Excerpt,
    Facts,
    Inline,
    Next,
    Notice,
    PageButton,
    Paragraph,
    Quoted,
    Table,
    conclusion_first,
    left_out,
    plain,
    some_names,
    tone_of,
)
from tracestore.cli.reports.junit import JUnitCase
from tracestore.cli.reports.markdown import markdown
from tracestore.cli.reports.suggestions import command_line
from tracestore.cli.reports.text import counted, cut, duration, inert, percent, short
from tracestore.engine.analysis.comparison.results import ComparedCampaign, CompareReport, ScenarioChange, Standing
from tracestore.engine.verdicts.expectations.run_score import INVALID
from tracestore.traces.costs import cost_text

_NAMES_MAX = 3
_BINS_MAX = 8
_REASONS_MAX = 10
_OPEN_PARTINGS_MAX = 3
_STYLES = {
    "regressed": "bold red",
    "worse": "red",
    "invalid": "yellow",
    "missing": "yellow",
    "better": "green",
    "improved": "bold green",
}


class Extent(NamedTuple):
    """How much of a comparison is shown. None is no limit."""

    only_changes: bool = False
    rows_max: int | None = None
    partings_max: int | None = None
    parting_chars_max: int | None = None


FULL = Extent()
BRIEF = Extent(only_changes=True, rows_max=30, partings_max=3)
# GitHub refuses a comment of more than 65,536 characters.
_COMMENT = Extent(only_changes=True, rows_max=50, parting_chars_max=30_000)


def comparison_document(report: CompareReport, extent: Extent) -> Document:
    yield Facts({"baseline": _side_words(report.base), "candidate": _side_words(report.candidate)}, name_style="bold")
    yield from comparison_findings(report, extent)


def comparison_findings(report: CompareReport, extent: Extent) -> Document:
    """What differs between the two campaigns, and what that comes to."""
    yield from _scenarios(report, extent)
    yield from _fallen_layers(report, extent)
    if parted := _parted(report):
        yield Details("Where the runs part", _partings(parted, extent))
    if report.paired:
        yield BLANK
        header = ["mean for a run", "baseline", "candidate", "change", "scenarios up", "down"]
        yield Table(header, _measure_rows(report), range(1, len(header)), title="Measures")
        yield _coverage(report)
        if judged_by := report.candidate.judged_by:
            yield Paragraph("Runs with no scored scenario are judged by ", criteria_text(judged_by), ".")
    yield BLANK
    if report.unpaired_reason:
        yield Notice(["Nothing pairs: ", Quoted(report.unpaired_reason, 400), "."])
    if _has_runs(report):
        yield _doubts(report)
        yield from map(Notice, _notes(report))
    yield Conclusion(
        _headline(report) + _new_failures(report), tone=tone_of(failed=report.regression, unknown=not report.ok)
    )


def comparison_next(report: CompareReport, judging: Sequence[str], *, is_one_store: bool) -> Document:
    """How to look into the first scenario whose runs part."""
    for one in _parted(report)[:1]:
        assert one.diff
        a, b = short(one.diff.a), short(one.diff.b)
        yield Next([command_line("diff", a, b, *judging) if is_one_store else command_line("show", b)])


def comparison_comment(report: CompareReport) -> str:
    """Markdown that fits a pull request's comment."""
    return markdown(conclusion_first(comparison_document(report, _COMMENT)), whole=False)


def _headline(report: CompareReport) -> str:
    worse = sum(one.change in ("regressed", "worse") for one in report.scenarios)
    got_worse = f"{worse:,} of {counted(report.paired, 'scenario')} got worse"
    if report.beyond_noise:
        alone = sum(one.change == "regressed" for one in report.scenarios)
        which = f"{alone:,} beyond noise on {'its' if alone == 1 else 'their'} own"
        return f"Regression: {got_worse}, {which if alone else 'together beyond noise'} ({_p_is(report.p)})."
    if report.regression:
        strictly = counted(sum(one.fails for one in report.scenarios), "scenario")
        return f"Regression: {strictly} got a worse verdict, which --strict does not allow."
    if not report.paired:
        return "This is not a pass: nothing could be compared."
    if report.lowered_bar:
        return f"This is not a pass: {report.lowered_bar}."
    if report.unknown:
        return f"This is not a pass: {counted(len(report.unknown), 'scenario')} could hide a regression."
    gain = " The candidate's gains are beyond noise." if report.improvement else ""
    if worse:
        return f"Possibly worse: {got_worse}, but chance could explain that ({_p_is(report.p)}), so this passes.{gain}"
    what = "no verdict" if any(one.fallen_layers for one in report.scenarios) else "nothing"
    return f"No regression: {what} got worse in {counted(report.paired, 'scenario')}.{gain}"


def _new_failures(report: CompareReport) -> str:
    """A new scenario cannot get worse, so the headline alone would hide that it fails."""
    new = [one.candidate for one in report.scenarios if one.change == "new" and one.candidate]
    failing = sum(side.passed < side.judged for side in new)
    if not failing or not report.paired:
        return ""
    return f" Not compared: {counted(failing, 'new scenario')} with failed runs."


def _p(p: float) -> str:
    if p < 0.001:
        return "< 0.001"
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def _p_is(p: float) -> str:
    return f"p {_p(p)}" if p < 0.001 else f"p = {_p(p)}"


def _side_words(side: ComparedCampaign) -> Inline:
    """It is not called a pass rate, which is over all of a campaign's judged runs."""
    return [side_name(side), "" if side.pass_rate is None else f", paired mean {percent(side.pass_rate)}"]


def side_name(side: ComparedCampaign) -> Inline:
    agent: Inline = [", agent ", Quoted(side.agent, 60)] if side.agent else ""
    return [Quoted(side.campaign, 60), agent, f", {counted(side.runs, 'run')}"]


def _has_runs(report: CompareReport) -> bool:
    return bool(report.base.runs and report.candidate.runs)


def _scenarios(report: CompareReport, extent: Extent) -> Document:
    shown = [one for one in report.scenarios if one.change != "same" or one.unknown or not extent.only_changes]
    # Beside a campaign that does not exist, that every scenario is missing or new would only bury the cause.
    if shown and _has_runs(report):
        yield BLANK
        header = ["scenario", "change", "baseline", "candidate", "added risk", "p alone", ""]
        rows = map(_scenario_row, shown)
        yield Table(header, rows, [4, 5], title="Scenarios", rows_max=extent.rows_max, rest="--full shows")


def _scenario_row(one: ScenarioChange) -> list[Inline]:
    return [
        Quoted(one.name, 60),
        (one.change, _STYLES.get(one.change, "")),
        _standing(one.base),
        _standing(one.candidate),
        f"{one.risk:.1f}" if one.risk else "",
        _p(one.p) if one.p is not None and one.change in ("regressed", "worse") else "",
        PageButton("Diff", "diff", {"a": one.diff.a, "b": one.diff.b}) if one.diff else "",
    ]


def _standing(side: Standing | None) -> str:
    if side is None:
        return "-"
    invalid = f" (+{side.invalid:,} invalid)" if side.invalid else ""
    return f"{side.verdict} {side.passed}/{side.judged}{invalid}" if side.judged else side.verdict


def _parted(report: CompareReport) -> list[ScenarioChange]:
    return [one for one in report.scenarios if one.diff]


def _partings(scenarios: list[ScenarioChange], extent: Extent) -> Document:
    chars = 0
    for place, one in enumerate(scenarios):
        lines = list(_parting(one))
        chars += len(inert(cut(one.name, 100) + plain(lines))) + 50  # Fences and captions take some room too.
        if place == extent.partings_max or chars > (extent.parting_chars_max or chars):
            yield BLANK
            yield left_out(len(scenarios) - place, "--full shows", noun="divergence")
            return
        yield Excerpt(["Scenario ", (Quoted(one.name, 100), "bold")], lines, is_folded=place >= _OPEN_PARTINGS_MAX)


def _parting(one: ScenarioChange) -> Iterator[Inline]:
    if not one.diff:
        return
    if one.candidate and one.candidate.reason and one.candidate.verdict != INVALID:  # Then it is another run's.
        yield f"Why it fails: {cut(one.candidate.reason, 300)}"
        yield from (f"        also: {cut(other, 300)}" for other in one.candidate.other_reasons[:_NAMES_MAX])
    yield f"A is the baseline's {short(one.diff.a)}, and B the candidate's {short(one.diff.b)}.", "dim"
    yield from parting_lines(one.diff)


def _measure_rows(report: CompareReport) -> Iterator[list[str]]:
    for name, one in report.measures.items():
        if name == "cost" and "cost_usd" in report.measures:
            continue
        shown = duration if name.endswith("_ms") else cost_text if name in ("cost", "cost_usd") else _mean
        change = f"{one.candidate / one.base - 1:+.1%}" if one.base and one.candidate != one.base else ""
        label = (
            "cost in calls" if name == "cost_calls" else name.removesuffix("_ms").removesuffix("_usd").replace("_", " ")
        )
        yield [label, shown(one.base), shown(one.candidate), change, f"{one.higher:,}", f"{one.lower:,}"]


def _mean(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def _coverage(report: CompareReport) -> Paragraph:
    found = report.coverage
    lists = {"Lost": found.lost, "Gained": found.gained, "Not measured in every run": found.unmeasured}
    return Paragraph(
        f"Coverage: {found.base:,} of {counted(found.total, 'bin')} before, and {found.candidate:,} now.",
        *([f" {what}: ", some_names(names, _BINS_MAX), "."] for what, names in lists.items() if names),
    )


def _doubts(report: CompareReport) -> Doubts:
    by_reason = defaultdict(list)
    for one in report.scenarios:
        if one.unknown:
            by_reason[one.unknown].append(one.name)
    notices = [Notice([some_names(names, _NAMES_MAX), ": ", Quoted(why, 300), "."]) for why, names in by_reason.items()]
    return Doubts(notices, _REASONS_MAX)


def _fallen_layers(report: CompareReport, extent: Extent) -> Document:
    rows: list[list[Inline]] = [
        [
            Quoted(one.name, 60),
            (layer, "red"),
            *("{}/{}".format(*side.layers[layer]) for side in (one.base, one.candidate)),
        ]
        for one in report.scenarios
        if one.base and one.candidate
        for layer in one.fallen_layers
    ]
    if rows:
        yield BLANK
        header = ["scenario", "layer that fell", "baseline", "candidate"]
        yield Table(header, rows, [2, 3], title="Layers that fell", rows_max=extent.rows_max, rest="--full shows")


def _notes(report: CompareReport) -> Iterator[Inline]:
    if report.rules_dropped and not report.lowered_bar:
        yield ["Only the baseline was run under ", some_names(report.rules_dropped, _NAMES_MAX), "."]
    if report.runs_to_tell and report.ok:
        yield (
            f"If the drop is real, about {max(report.runs_to_tell, report.runs_needed or 0)} runs of each scenario on "
            "each side would show it, so raise --repeats. Or pass --strict, which fails on any worse verdict."
        )
    elif report.runs_needed and not report.regression:
        yield (
            f"With so few runs, one scenario that breaks may look like noise. {report.runs_needed} runs of each "
            "scenario on each side would show it, so raise --repeats. If the agent is deterministic, --strict fails "
            "on any worse verdict."
        )
    if other := [one.name for one in report.scenarios if one.expectations_changed]:
        which = some_names(other, _NAMES_MAX)
        yield ["The baseline ran with other expectations of ", which, ". Both campaigns were judged by the new ones."]
    if unnamed := report.base.unnamed + report.candidate.unnamed:
        yield f"Left out: {counted(unnamed, 'run')} with neither a scenario_id nor a task to pair by."
    if unlisted := report.base.left_out + report.candidate.left_out:
        yield f"Left out: {counted(unlisted, 'run')} of scenarios that the suite does not have."


def junit_cases(report: CompareReport) -> list[JUnitCase]:
    """A case for the scenarios together, and one for each. If they regress only together, all worse ones fail."""
    whole = JUnitCase("all scenarios together")
    if report.beyond_noise:
        whole = whole._replace(problem="failure", kind="regressed", message=_headline(report))
    elif reason := report.unpaired_reason or report.lowered_bar:
        whole = whole._replace(problem="error", kind="unknown", message=reason)
    only_together = report.beyond_noise and all(one.change != "regressed" for one in report.scenarios)
    return [whole, *(_case(one, one.fails or (only_together and one.change == "worse")) for one in report.scenarios)]


def _case(one: ScenarioChange, fails: bool) -> JUnitCase:
    text = " ".join(plain(line).strip() for line in _parting(one))
    if fails:
        message = f"{_standing(one.base)} became {_standing(one.candidate)}"
        return JUnitCase(one.name, "failure", one.change, message, text)
    return JUnitCase(one.name, "error", "unknown", one.unknown, text) if one.unknown else JUnitCase(one.name)
