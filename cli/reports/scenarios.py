"""A scenario before and after shrinking."""

from typing import Any

import msgspec

from tracestore.cli.reports.suggestions import command_line
from tracestore.cli.reports.terminal import say, table
from tracestore.cli.reports.text import counted, fold, inert, short
from tracestore.engine import Shrunk
from tracestore.engine.scenarios.scenario import described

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


def print_shrunk(shrunk: Shrunk) -> None:
    violation, run = shrunk.violation, short(shrunk.run_id)
    say(_HEADLINES[shrunk.verdict], ": ", (fold(violation.invariant, 60), "red"), f"  {fold(violation.detail, 200)}")
    before, after = described(shrunk.before), described(shrunk.scenario)
    sides = {f"before ({short(shrunk.parent_run_id)})": before}
    sides |= {f"after ({run})": after} if shrunk.run_id != shrunk.parent_run_id else {}
    table(["", *sides], [[(part, "dim"), *(fold(side[part], 400, 12) for side in sides.values())] for part in before])
    for note in shrunk.notes:
        say((fold(note[0].upper() + note[1:] + ".", 400), "yellow"))
    if shrunk.verdict == "not_reproduced":
        say(("If it is flaky, try --repeats.", "yellow"))
    costs = [counted(shrunk.evaluations, "evaluation"), counted(shrunk.live_model_calls, "live model call")]
    costs += [f"{shrunk.reused_model_calls:,} answered from the log"] * bool(shrunk.reused_model_calls)
    costs += [counted(shrunk.live_tool_calls, "live tool call")] * bool(shrunk.live_tool_calls)
    costs += [f"a cost of {shrunk.cost:.4g}"] if shrunk.cost else []
    costs += [f"{counted(shrunk.from_log, 'earlier attempt')} reused"] * bool(shrunk.from_log)
    say(f"It took {', '.join(costs)}.")
    for label, name in (("offline: ", "replay"), ("   live: ", "repro")):
        say((label, "dim"), (inert(command_line(name, run)), "cyan"))
