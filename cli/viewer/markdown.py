"""A report's pages as Markdown. Recorded text is only ever inside code, where it can do nothing."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tracestore.cli.reports.comparison_files import code, fence_for, markdown_of, table
from tracestore.cli.viewer.html import visible
from tracestore.cli.viewer.site import Page
from tracestore.engine.verdicts.outcomes import BY_INVARIANTS

Data = dict[str, Any]


def markdown(pages: list[Page]) -> str:
    blocks = (block for page in pages for block in (*_WRITERS[page.template](page.data), _block(page.command)))
    return "\n\n".join(blocks) + "\n"


def _code(value: object) -> str:
    """Whole, and a bar is written as an escape since it would end a table's cell."""
    text = "-" if value is None else str(value).replace("|", r"\x7c")
    return code(text, len(text))


def _block(text: str) -> str:
    fence = fence_for(text, 3)
    return f"{fence}text\n{visible(text)}\n{fence}"


def _table(header: list[str], rows: Iterable[Iterable[object]]) -> list[str]:
    cells = [list(map(_code, row)) for row in rows]
    return [table(header, cells, len(header))] if cells else []


def _checked(report: Any) -> Iterator[str]:
    violations = ((one.run_id, one.seq, one.invariant, one.detail) for one in report.violations)
    yield from _table(["run", "event", "violated", "detail"], violations)
    unjudged = ((one.run_id, one.invariant, one.reason) for one in report.unknown)
    yield from _table(["run", "not judged by", "because"], unjudged)


def _run(data: Data) -> Iterator[str]:
    yield f"## Run {_code(data['trace'].id)}"
    passed, basis = data["outcome"].passed, data["outcome"].basis
    verdict = {True: "It passed, by", False: "It failed, by", None: "It could not be judged:"}[passed]
    yield f"{verdict} {'the invariants' if basis == BY_INVARIANTS else _code(basis)}."
    facts = [f"{name} {value}" for name, value in data["facts"].items()]
    yield _block("\n".join(facts + [line.plain for line in data["totals"]]))
    pins = ((kind, ", ".join(map(str, seqs)), text) for kind, text, seqs in data["pins"])
    yield from _table(["finding", "events", "detail"], pins)
    yield from _table(["not judged by", "because"], ((one.invariant, one.reason) for one in data["checked"].unknown))
    for entry in (entry for _, entries in data["events"] for entry in entries):
        yield f"**{entry.seq}** {_code(entry.label)}" + f" {_code(entry.note)}" * bool(entry.note)
        yield from [_block(entry.text)] if entry.text else []


def _campaign(data: Data) -> Iterator[str]:
    summary = data["summary"]
    yield f"## Campaign {_code(data['campaign'])}" if data["campaign"] else "## All runs"
    yield f"{summary.successes:,} passed, {summary.failures:,} failed and {summary.unknown:,} could not be judged."
    yield from _table(["k", "pass^k"], ((k, f"{value:.3f}") for k, value in summary.pass_hat_k.items()))
    agents = ((agent, tally[True], tally[False], tally[None]) for agent, tally in data["agents"].items())
    yield from _table(["agent", "passed", "failed", "not judged"], agents if data["has_agents"] else ())
    for flaky, lines in data["partings"]:
        yield f"Where a pass of {_code(flaky.scenario_id or flaky.task)}, A, and a failure, B, part:"
        yield _block("\n".join([f"A {flaky.passing_run}", f"B {flaky.failing_run}", *(one.plain for one in lines)]))
    scored = ((one.name, one.agent, one.verdict, one.reason) for one in data["scored"])
    yield from _table(["scored scenario", "agent", "verdict", "why"], scored)
    yield from _table(["scenario", "agent", "passed", "runs"], ((*one[:3], len(one.runs)) for one in data["grid"]))
    yield from _checked(data["checked"])
    yield from _table(["tool", "calls", "errors"], ((one.tool, one.calls, one.errors) for one in summary.tools))


def _coverage(data: Data) -> Iterator[str]:
    found = data["coverage"]
    yield f"## Coverage: {found.hit:,} of {found.total:,} bins"
    bins = ((group, name, runs) for group, own in found.bins.items() for name, runs in own.items())
    yield from _table(["group", "bin", "runs"], bins)
    yield from _table(["not measured", "runs", "because"], ((one.group, one.runs, one.reason) for one in found.unknown))


def _bundle(data: Data) -> Iterator[str]:
    measured = data["measured"]
    yield f"## Bundle replay {_code(measured.run_id)}"
    yield _code(data["subject"])
    yield from (f"Warning: {_code(warning)}" for warning in measured.warnings)
    yield f"{measured.branch_covered:,} of {measured.branch_total:,} branches were covered."
    yield from _table(["status", "cases"], measured.status_counts.items())
    yield from _table(["seconds", "cases", "covered"], data["points"])


_WRITERS: dict[str, Callable[[Data], Iterable[str]]] = {
    "run": _run,
    "campaign": _campaign,
    "coverage": _coverage,
    "bundle": _bundle,
    "compare": lambda data: [markdown_of(data["report"]).rstrip()],
}
