"""One run, as a conversation and as a timeline."""

from typing import Any

from tracestore import Trace, engine
from tracestore.cli.reports.text import short
from tracestore.cli.viewer import pins, timeline
from tracestore.cli.viewer.entries import Entries, Entry, containing
from tracestore.cli.viewer.pages import bundle
from tracestore.cli.viewer.site import Asked, Page, Site, number
from tracestore.engine.analysis.diagnosis.highlights import failings, interventions
from tracestore.engine.verdicts.findings import Finding
from tracestore.engine.verdicts.outcomes import outcome_of
from tracestore.index.payloads import payload
from tracestore.values import to_text

_EVENTS_PER_PAGE, _CALLS_PER_PAGE = 100, 200

_ROW = "SELECT origin, strftime(started_at, '%Y-%m-%d %H:%M:%S UTC') FROM runs WHERE run_id = ?::VARCHAR"


def page(site: Site, asked: Asked) -> Page:
    store = site.store
    [run_id] = store.select(asked.get("id", "last")) or [asked["id"]]  # An older revision is in no view.
    [(origin, started)] = store.sql(_ROW, [run_id]).fetchall() or [(None, None)]
    if origin == "bundle":
        return bundle.page(site, run_id)
    whole = store.trace(run_id)
    trace, checked = whole.stored, engine.check([whole], site.spec.invariants)
    outcome, entries = outcome_of(store, whole, checked), Entries(trace)
    found = containing(trace, asked["text"]) if "text" in asked else []
    marks = [Finding(asked["text"], one.seq, layer="match") for one in found]
    marks += failings(store, whole, checked.violations, site.suite) + interventions(trace)
    data = {"trace": trace, "facts": _facts(trace, started), "totals": list(entries.header())[2:], "outcome": outcome}
    data |= {"checked": checked, "pins": pins.alike(marks), "pinned": (pinned := pins.by_seq(marks))}
    is_timeline = asked.get("view") == "timeline"
    if is_timeline or site.is_report:
        calls = timeline.nested_calls(trace)
        data["paging"] = paging = site.paging(asked, len(calls), _CALLS_PER_PAGE)
        data |= {"calls": timeline.of_calls(trace, paging.of(calls)), "spans": timeline.of_spans(trace)}
    if not is_timeline:
        seqs = range(len(trace.events) - len(trace.spans))  # Spans come last, and are on the timeline.
        at = number(asked, "seq", found[0].seq if found else 0)
        data["paging"] = paging = site.paging(asked, len(seqs), _EVENTS_PER_PAGE, at)
        shown = {seq: list[Entry]() for seq in paging.of(seqs) if seq in pinned}
        for entry in entries.at(paging.of(seqs)):
            shown.setdefault(entry.seq, []).append(entry)
        data["events"] = sorted(shown.items())

    def facts() -> dict[str, Any]:
        logged = [{"seq": one.seq, "ts": one.ts, "type": one.type, **payload(trace, one.seq)} for one in trace.events]
        judged = {"violations": checked.violations, "unknown": checked.unknown}
        return {"run_id": trace.id, **outcome._asdict(), **judged, "events": logged}

    commands = [site.command("show", trace.id, "--full")]
    commands += [site.command("check", trace.id, judges=True)] * bool(checked.violations)
    commands += [site.command("score", trace.id, suite=site.suite)] * any(one.kind == "miss" for one in marks)
    return Page("run", f"Run {short(trace.id)}", "\n".join(commands), data, facts, is_live=trace.end is None)


def _facts(trace: Trace, started: str | None) -> dict[str, str]:
    start = trace.start
    facts: dict[str, object] = {"ending": trace.terminal_reason, "agent": start.agent, "campaign": start.campaign}
    facts |= {"scenario": start.scenario_id, "trial": start.trial, "seed": start.seed, "from": start.source}
    facts |= {"parent": start.parent_run_id, "started": started, "tags": to_text(start.tags) if start.tags else None}
    return {name: str(value) for name, value in facts.items() if value is not None}
