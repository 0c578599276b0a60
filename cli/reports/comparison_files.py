"""Two campaigns side by side, for CI: Markdown and JUnit cases.

In Markdown, recorded text is only ever inside code, where it cannot mention anyone, link, load an image or be HTML.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from tracestore.cli.reports import comparison_words as words
from tracestore.cli.reports.junit import Case
from tracestore.cli.reports.text import counted, fold
from tracestore.engine.analysis.comparison.results import CompareReport, ScenarioChange

_ROWS_MAX = 50
_DIVERGENCE_CHARS_MAX = 30_000  # GitHub refuses a comment of more than 65,536 characters.


def markdown_of(report: CompareReport) -> str:
    sides = {"Baseline": report.base, "Candidate": report.candidate}
    blocks = [f"### {words.headline(report)}"]
    blocks.append("\n".join(f"- **{name}:** {words.side_text(side, code)}" for name, side in sides.items()))
    if changed := words.changed(report):
        blocks.append(table(words.SCENARIO_HEADER, (words.scenario_row(one, code) for one in changed[:_ROWS_MAX]), 4))
    if len(changed) > _ROWS_MAX:
        blocks.append(f"… and {len(changed) - _ROWS_MAX:,} more.")
    blocks += [f"> {note}" for note in words.notes(report, code)]
    blocks += _divergences([one for one in report.scenarios if one.diff])
    if report.paired:
        blocks += [table(words.MEASURE_HEADER, words.measure_rows(report), 1), words.coverage_text(report, code)]
    return "\n\n".join(blocks) + "\n"


def fence_for(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str, chars_max: int) -> str:
    """A bar ends a table's cell even inside code, and renderers disagree on how to escape one."""
    text = fold(text, chars_max).replace("|", "¦") or " "
    fence, gap = fence_for(text, 1), " " * ("`" in text)
    return f"{fence}{gap}{text}{gap}{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], numeric_from: int) -> str:
    rule = ["---" if place < numeric_from else "--:" for place in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _divergence(one: ScenarioChange) -> list[str]:
    return [line.plain for line in words.divergence_lines(one, one.diff)] if one.diff else []


def _divergences(scenarios: list[ScenarioChange]) -> Iterator[str]:
    if not scenarios:
        return
    yield "<details><summary>Where the runs part</summary>"
    chars = 0
    for place, one in enumerate(scenarios):
        text = "\n".join(_divergence(one))
        block = f"Scenario {code(one.name, 100)}\n\n{fence_for(text, 3)}text\n{text}\n{fence_for(text, 3)}"
        if (chars := chars + len(block)) > _DIVERGENCE_CHARS_MAX:
            yield f"… and {counted(len(scenarios) - place, 'more divergence')}."
            break
        yield block
    yield "</details>"


def junit_cases(report: CompareReport) -> list[Case]:
    """The first is for the scenarios together, which can regress though none does alone. Then all worse ones fail."""
    whole = Case("all scenarios together")
    if report.beyond_noise:
        whole = whole._replace(problem="failure", kind="regressed", message=words.headline(report))
    elif report.unpaired_reason:
        whole = whole._replace(problem="error", kind="unknown", message=report.unpaired_reason)
    only_together = report.beyond_noise and all(one.change != "regressed" for one in report.scenarios)
    return [whole, *(_case(one, one.fails or (only_together and one.change == "worse")) for one in report.scenarios)]


def _case(one: ScenarioChange, fails: bool) -> Case:
    text = " ".join(line.strip() for line in _divergence(one))
    if fails:
        message = f"{words.standing_text(one.base)} became {words.standing_text(one.candidate)}"
        return Case(one.name, "failure", one.change, message, text)
    return Case(one.name, "error", "unknown", one.unknown, text) if one.unknown else Case(one.name)
