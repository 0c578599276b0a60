"""A scenario before and after shrinking."""

from typing import Any

import msgspec

from tracestore.cli.reports.document import Document, Inline, Notice, Paragraph, Quoted, Table
from tracestore.cli.reports.suggestions import command_line
from tracestore.cli.reports.text import counted, cut, sentence, short
from tracestore.engine import Shrunk
from tracestore.engine.scenarios.description import described
from tracestore.traces.costs import cost_text

_HEADLINES = {
    "minimal": ("Shrunk", "bold"),
    "incomplete": ("Shrunk in part", "bold yellow"),
    "tight_budget": ("Only a tight budget", "bold"),
    "not_reproduced": ("It did not fail again", "bold yellow"),
}


def shrunk_json(shrunk: Shrunk) -> dict[str, Any]:
    is_unknown = shrunk.verdict in ("incomplete", "not_reproduced")
    unknown = [{"reason": note} for note in shrunk.notes or [shrunk.verdict]] if is_unknown else []
    return msgspec.structs.asdict(shrunk) | {"unknown": unknown}


def shrunk_document(shrunk: Shrunk) -> Document:
    invariant, detail = Quoted(shrunk.violation.invariant, 60), Quoted(shrunk.violation.detail, 200)
    yield Paragraph(_HEADLINES[shrunk.verdict], ": ", (invariant, "red"), "  ", detail)
    yield _before_and_after(shrunk)
    for note in shrunk.notes:
        yield Notice(Quoted(sentence(note), 400))
    if shrunk.verdict == "not_reproduced":
        yield Notice("If it is flaky, try --repeats.")
    yield Paragraph(f"It took {', '.join(_costs(shrunk))}.")
    for label, name in (("offline: ", "replay"), ("   live: ", "repro")):
        yield Paragraph((label, "dim"), (Quoted(command_line(name, short(shrunk.run_id))), "cyan"))


def _before_and_after(shrunk: Shrunk) -> Table:
    before = described(shrunk.before, shrunk.max_cost_unit)
    sides = {f"before ({short(shrunk.parent_run_id)})": before}
    if shrunk.run_id != shrunk.parent_run_id:
        sides[f"after ({short(shrunk.run_id)})"] = described(shrunk.scenario, shrunk.max_cost_unit)
    rows: list[list[Inline]] = [
        [(part, "dim"), *(Quoted(cut(side[part], 400, 12), keeps_lines=True) for side in sides.values())]
        for part in before
    ]
    return Table(["", *sides], rows)


def _costs(shrunk: Shrunk) -> list[str]:
    costs = [counted(shrunk.evaluations, "evaluation"), counted(shrunk.live_model_calls, "live model call")]
    if shrunk.reused_model_calls:
        costs.append(f"{shrunk.reused_model_calls:,} answered from the log")
    if shrunk.live_tool_calls:
        costs.append(counted(shrunk.live_tool_calls, "live tool call"))
    if shrunk.cost:
        costs.append(f"a cost of {cost_text(shrunk.cost)}")
    if shrunk.from_log:
        costs.append(f"{counted(shrunk.from_log, 'earlier attempt')} reused")
    return costs
