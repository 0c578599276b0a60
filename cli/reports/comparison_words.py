"""What is said of two campaigns, in every format."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from rich.text import Text

from tracestore.cli.reports.differences import diff_lines
from tracestore.cli.reports.text import counted, duration, fold, short
from tracestore.engine import Diff
from tracestore.engine.analysis.comparison.results import ComparedCampaign, CompareReport, ScenarioChange, Standing

Quote = Callable[[str, int], str]
"""Makes recorded text inert for the format, and cuts it to a length."""

SCENARIO_HEADER = ["scenario", "change", "baseline", "candidate", "risk", "p alone"]
MEASURE_HEADER = ["mean for a run", "baseline", "candidate", "change", "scenarios up", "down"]

_NAMES_MAX = 3
_REASONS_MAX = 10


def headline(report: CompareReport) -> str:
    worse = sum(one.change in ("regressed", "worse") for one in report.scenarios)
    got_worse = f"{worse:,} of {counted(report.paired, 'scenario')} got worse"
    if report.beyond_noise:
        alone = sum(one.change == "regressed" for one in report.scenarios)
        which = (
            f"{alone:,} beyond noise on {'its' if alone == 1 else 'their'} own" if alone else "together beyond noise"
        )
        return f"Regression: {got_worse}, {which} ({_p_is(report.p)})."
    if report.regression:
        strictly = counted(sum(one.fails for one in report.scenarios), "scenario")
        return f"Regression: {strictly} got a worse verdict, which --strict does not allow."
    if not report.paired:
        return "This is not a pass: nothing could be compared."
    if report.unknown:
        return f"This is not a pass: {counted(len(report.unknown), 'scenario')} could hide a regression."
    gain = " The candidate's gains are beyond noise." * report.improvement
    if worse:
        return f"No regression: {got_worse}, which is within noise ({_p_is(report.p)}).{gain}"
    return f"No regression: nothing got worse in {counted(report.paired, 'scenario')}.{gain}"


def _p(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def _p_is(p: float) -> str:
    return f"p {_p(p)}" if p < 0.001 else f"p = {_p(p)}"


def side_text(side: ComparedCampaign, quote: Quote) -> str:
    agent = f", agent {quote(side.agent, 60)}" if side.agent else ""
    rate = "" if side.pass_rate is None else f", pass rate {side.pass_rate:.1%}"
    return f"{quote(side.campaign, 60)}{agent}, {counted(side.runs, 'run')}{rate}"


def changed(report: CompareReport) -> list[ScenarioChange]:
    """Beside a campaign that does not exist, that every scenario is missing or new would only bury the cause."""
    return [one for one in report.scenarios if one.change != "same" or one.unknown] if has_runs(report) else []


def has_runs(report: CompareReport) -> bool:
    return bool(report.base.runs and report.candidate.runs)


def standing_text(side: Standing | None) -> str:
    if side is None:
        return "-"
    invalid = f" (+{side.invalid:,} invalid)" if side.invalid else ""
    return f"{side.verdict} {side.passed}/{side.judged}{invalid}" if side.judged else side.verdict


def scenario_row(one: ScenarioChange, quote: Quote) -> list[str]:
    p = _p(one.p) if one.p is not None and one.change in ("regressed", "worse") else ""
    sides = map(standing_text, (one.base, one.candidate))
    return [quote(one.name, 60), one.change, *sides, f"{one.risk:.1f}" if one.risk else "", p]


def measure_rows(report: CompareReport) -> Iterator[list[str]]:
    for name, one in report.measures.items():
        shown = duration if name.endswith("_ms") else _amount
        change = f"{one.candidate / one.base - 1:+.1%}" if one.base and one.candidate != one.base else ""
        label = name.removesuffix("_ms").replace("_", " ")
        yield [label, shown(one.base), shown(one.candidate), change, f"{one.higher:,}", f"{one.lower:,}"]


def _amount(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def coverage_text(report: CompareReport, quote: Quote) -> str:
    found = report.coverage
    lists = {"Lost": found.lost, "Gained": found.gained, "Not measured in every run": found.unmeasured}
    details = "".join(f" {what}: {_some(names, quote, 8)}." for what, names in lists.items() if names)
    return f"Coverage: {found.base:,} of {counted(found.total, 'bin')} before, and {found.candidate:,} now.{details}"


def _some(names: Sequence[str], quote: Quote, most: int = _NAMES_MAX) -> str:
    return ", ".join(quote(name, 60) for name in names[:most]) + f" and {len(names) - most:,} more" * (
        len(names) > most
    )


def notes(report: CompareReport, quote: Quote) -> Iterator[str]:
    if report.unpaired_reason:
        yield f"Nothing pairs: {quote(report.unpaired_reason, 400)}."
    if not has_runs(report):
        return
    by_reason = defaultdict(list)
    for one in report.scenarios:
        if one.unknown:
            by_reason[one.unknown].append(one.name)
    for reason, names in list(by_reason.items())[:_REASONS_MAX]:
        yield f"{_some(names, quote)}: {quote(reason, 300)}."
    if len(by_reason) > _REASONS_MAX:
        yield f"… and {len(by_reason) - _REASONS_MAX:,} more reasons, which --json lists."
    if report.runs_needed and not report.regression:
        yield (
            f"With so few runs, one scenario that breaks may look like noise. {report.runs_needed} runs of each "
            "scenario on each side would show it. If the agent is deterministic, --strict fails on any worse verdict."
        )
    if other := [one.name for one in report.scenarios if one.expectations_changed]:
        yield f"The baseline ran with other expectations of {_some(other, quote)}. Both were held to the new ones."
    if unnamed := report.base.unnamed + report.candidate.unnamed:
        yield f"Left out: {counted(unnamed, 'run')} with neither a scenario_id nor a task to pair by."
    if left_out := report.base.left_out + report.candidate.left_out:
        yield f"Left out: {counted(left_out, 'run')} of scenarios that the suite does not have."


def divergence_lines(one: ScenarioChange, found: Diff) -> Iterator[Text]:
    if one.candidate and one.candidate.reason:
        yield Text(f"Why it fails: {fold(one.candidate.reason, 300)}")
    yield Text(f"A is the baseline's {short(found.a)}, and B the candidate's {short(found.b)}.", "dim")
    if found.identical:
        yield Text("The runs are identical, so the difference is in how they were judged.")
        return
    if not found.differs:
        yield Text(f"No difference was seen, but the log may not show every one. {fold(found.unknown[0], 300)}.")
    for block in diff_lines(found, full=False, later=False):
        yield from (line for line in block.split() if line.plain)
