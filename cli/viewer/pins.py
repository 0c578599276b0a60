"""What a reader of a run should not miss, each at its event."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tracestore import InputError, Trace, engine, events
from tracestore.cli.viewer.site import Site


class Pin(NamedTuple):
    seq: int
    kind: str
    text: str


def failings(site: Site, trace: Trace, checked: engine.CheckReport) -> list[Pin]:
    """What the run's scenario expected and did not get, and the invariants that it broke."""
    violations = [Pin(one.seq or 0, "violation", f"{one.invariant}: {one.detail}") for one in checked.violations]
    is_scored = site.suite or (isinstance(given := trace.scenario, dict) and given.get("expected"))
    return _misses(site, trace) + violations if is_scored else violations


def _misses(site: Site, trace: Trace) -> list[Pin]:
    last = (trace.end or trace.events[-1]).seq
    try:
        scenarios = engine.score(site.store, site.suite, [trace.id]).scenarios
    except InputError as error:  # The run can still be read.
        return [Pin(last, "unknown", str(error))]
    misses = (miss for scenario in scenarios for run in scenario.runs for miss in run.misses)
    return [Pin(last if one.seq is None else one.seq, "miss", f"{one.check}: {one.detail}") for one in misses]


def interventions(trace: Trace) -> list[Pin]:
    """Faults, and the last decision on each proposal. An approval that nobody had to wait for is not worth a pin."""
    pins = [Pin(one.seq, "fault", f"{one.kind} injected into {one.target}") for one in trace.faults]
    actions = {one.proposal_id: one.action for one in trace.of_type(events.Proposal)}
    for one in {one.proposal_id: one for one in trace.of_type(events.Decision)}.values():
        if one.verdict != "approved" or one.by:
            words = [one.verdict, actions.get(one.proposal_id), "with changes" * (one.args is not None)]
            text = " ".join(filter(None, [*words, one.by and f"by {one.by}"]))
            pins.append(Pin(one.seq, "decision", f"{text}: {one.note}" if one.note else text))
    return pins


def by_seq(pins: Iterable[Pin]) -> dict[int, list[Pin]]:
    pinned = defaultdict(list)
    for pin in pins:
        pinned[pin.seq].append(pin)
    return pinned


def alike(pins: Iterable[Pin]) -> list[tuple[str, str, list[int]]]:
    """Each kind and text once, with its events."""
    seqs = defaultdict(list)
    for pin in pins:
        seqs[pin.kind, pin.text].append(pin.seq)
    return [(kind, text, own) for (kind, text), own in seqs.items()]
