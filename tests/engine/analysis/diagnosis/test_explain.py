"""Each kind of failure, explained and counted from the log alone."""

import contextlib
import json
from functools import partial
from pathlib import Path

import pytest

import tracestore
from support import FIXTURES, cli
from tracestore import engine

LAB = next(FIXTURES.rglob("refund.trace.jsonl"))


@tracestore.tool
def fetch(url, fail=False):
    if fail:
        raise ConnectionError("no route")
    return "page"


@tracestore.tool
def send(to):
    return "sent"


def recorded(store, *steps, crash=False, passed=None, **options):
    """A run that goes on after each failed step."""
    with contextlib.suppress(KeyError), store.run(**options) as run:
        for step in steps:
            with contextlib.suppress(ConnectionError, tracestore.ToolError):
                step()
        if crash:
            raise KeyError("bug")
        run.output("Sorry, I could not.")
        if passed is not None:
            run.score("success", passed)
    return run.id


def broken():
    fetch("a", fail=True)


def story(store, found):
    """The kind, and the types of the events that show it."""
    events = store.trace(found.run_id).events
    return found.kind, [events[clue.seq].type for clue in found.reasons[0].evidence]


def lab(store, name, *decisions, outcome="failure", level=3, **header):
    """Our Lab trace up to its hold, and then these decisions."""
    first, *events = map(json.loads, LAB.read_text().splitlines())
    first |= {"runId": name, "outcome": outcome, "necessityLevel": level, **header}
    reviews = [{"type": "hitl", "proposalId": "p-81", **decision} for decision in decisions]
    Path(name).write_text("\n".join(map(json.dumps, [first, *events[:4], *reviews])))
    assert not store.import_files(name).errors
    return store.trace("last").id


@pytest.mark.slow
def test_a_crash_is_informational_only_straight_after_a_failed_call(store):
    at_once = recorded(store, broken, broken, crash=True)
    later = recorded(store, broken, lambda: send("a"), crash=True)
    repaired = recorded(store, broken, lambda: fetch("a"), crash=True)
    found = [engine.explain(store, run_id) for run_id in (at_once, later, repaired)]
    assert story(store, found[0]) == ("informational", ["tool_result", "tool_result", "error"])
    assert story(store, found[1]) == story(store, found[2]) == ("structural", ["error"])
    assert [[reason.is_lead for reason in one.reasons] for one in found] == [[False], [False, True], [False]]
    assert found[0].reasons[0].counterfactual.seq == 1
    assert engine.summarize(store).failure_reasons == {"structural": 2, "informational": 1}


@pytest.mark.slow
def test_a_pass_an_unknown_cause_and_an_unjudged_run_say_so(store):
    passed, unexplained = recorded(store, broken), recorded(store, lambda: send("a"))
    store.label(unexplained, False, by="Ada", note="rude")
    found = [engine.explain(store, run_id) for run_id in (passed, unexplained, lab(store, "open", outcome=None))]
    assert [(one.failed, one.kind) for one in found] == [(False, None), (True, None), (None, "human_required")]
    assert (found[0].reasons, found[0].test, found[1].failed_on[0].text) == ([], None, "label = 0, by Ada: rude")
    summary = engine.summarize(store, [passed, unexplained])
    assert (summary.failure_reasons, summary.by_level, summary.approvals) == ({"untold": 1}, {}, None)


@pytest.mark.slow
def test_a_failed_test_with_no_cause_comes_with_what_the_run_did(store):
    with store.run() as run:
        with contextlib.suppress(ConnectionError):
            broken()
        fetch("a")
        run.score("test", 0)
    [call] = engine.explain(store, run.id).observed  # Its files were not watched.
    assert (call.seq, call.text) == (1, "its last failed tool call was fetch, with `ConnectionError: no route`")
    for script, said in {"true": "it changed no file in its folder", "echo a > notes": "it changed notes"}.items():
        cli("record", "--test", "touch report; false", "--", "sh", "-c", script, status=1)
        assert said in cli("explain", "last", status=1).stdout


def test_the_score_that_decided_is_shown_whole(store):
    with store.run() as run:
        run.score("margin", -1234567.89)
    assert engine.explain(store, run.id, score="margin").failed_on[0].text == "margin = -1234567.89"


def test_a_loop_is_structural_and_an_inner_run_is_pointed_to(store):
    with store.run() as outer:
        loop, _ = recorded(store, *[broken] * 6), recorded(store)
    assert engine.explain(store, outer.id).troubled_children == [loop]
    assert engine.explain(store, loop).kind == "structural"


@pytest.mark.slow
def test_imported_reviews_are_explained_counted_and_queried(store):
    says = {"failureExplanation": {"kind": "resource", "title": "No \x1b[2Jcredit"}}
    no = {"action": "rejected", "decidedBy": "Bo", "decisionTimeMs": 500, "note": "x" * 300}
    rejected = lab(store, "no", {"action": "delegated", "decidedBy": "Al"}, no, **says)
    lab(store, "late", {"action": "timeout"}, level=1)
    store.import_files(LAB)
    found = engine.explain(store, rejected, test=True)
    assert story(store, found) == ("governance", ["proposal", "decision", "decision", "decision"])
    assert (found.stated.kind, found.test.status) == ("resource", "untested") and "no tool call" in found.test.detail
    summary = engine.summarize(store)
    assert (summary.failure_reasons, summary.stated_reasons) == (
        {"governance": 1, "human_required": 1},
        {"resource": 1},
    )
    assert {level: (one.runs, one.success_rate) for level, one in summary.by_level.items()} == {
        "1": (1, 0),
        "3": (2, 0.5),
    }
    whole = summary.approvals
    assert (whole.proposals, whole.approved, whole.rejected, whole.open, whole.approval_rate) == (3, 1, 1, 1, 0.5)
    assert (whole.reviews, whole.reviews_timed_out, whole.decision_ms_mean) == (3, 1, 1500)
    assert (whole.by_actor["clerk"].reviews, whole.by_reviewer["Bo"].decision_ms_p50) == (3, 500)
    query = "SELECT verdict, decided_by, length(note) FROM decisions WHERE run_id = ? ORDER BY seq"
    assert store.sql(query, [rejected]).fetchall() == [
        ("pending", None, None),
        ("delegated", "Al", None),
        ("rejected", "Bo", 300),
    ]
    printed = cli("explain", rejected, status=1).stdout
    assert "governance: refund was held and then rejected by Bo" in printed
    assert "Its source says resource: No \\x1b[2Jcredit" in printed
    assert "3 held for review (100.0%): 1 approved, 1 rejected, 1 timed out." in cli("summary").stdout


HOLDS = {"effects": {"send": "external_send", "fetch": "read"}, "autonomy": "read"}


def reviewed(store, *replies, to="ab", **options):
    """A run that sends once for each reply."""
    answers = iter({"decision": reply} for reply in replies)
    steps = [partial(send, name) for name, _ in zip(to, replies, strict=False)]
    return recorded(store, *steps, policy=HOLDS | {"reviewer": lambda request: next(answers)}, **options)


@pytest.mark.slow
def test_a_blocked_call_is_pointed_out_unless_it_was_made_good(store):
    other, again = reviewed(store, "reject", "approve"), reviewed(store, "reject", "approve", to="aa")
    reworked, twice = reviewed(store, "retry", "approve"), reviewed(store, "reject", "reject", to=["x" * 300] * 2)
    found = [engine.explain(store, run_id) for run_id in (other, again, reworked, twice)]
    assert [(one.failed, one.kind, len(one.reasons)) for one in found] == [(False, None, n) for n in (1, 0, 0, 1)]
    assert "asked for 2 times" in found[3].reasons[0].cause
    query = "SELECT length(args->>'to'), effect, verdict, held, made_good, call_seq FROM proposals WHERE run_id = ?"
    assert min(store.sql(query, [twice]).fetchall()) == (300, "external_send", "rejected", True, False, 1)
    assert engine.summarize(store).approvals.sent_back == 1


@pytest.mark.slow
def test_a_block_is_governance_or_needs_a_person_and_a_later_crash_comes_first(store):
    sends, nobody = partial(send, "a"), HOLDS | {"reviewer": "none"}
    rejected = reviewed(store, "reject", passed=False, level=2)
    unasked = recorded(store, sends, policy=nobody, crash=True)
    late = recorded(store, sends, policy=HOLDS | {"reviewer": "mailbox", "timeout_s": 0.01}, passed=False)
    got_past = recorded(store, sends, partial(fetch, "a"), policy=nobody, crash=True)
    told = [[one.kind for one in engine.explain(store, run).reasons] for run in (unasked, late, got_past)]
    assert story(store, engine.explain(store, rejected)) == ("governance", ["tool_call", "decision", "decision"])
    assert told == [["human_required", "structural"], ["human_required"], ["structural", "human_required"]]
    summary = engine.summarize(store)
    assert summary.failure_reasons == {"human_required": 2, "governance": 1, "structural": 1}
    assert (summary.by_level["2"].failures, summary.approvals.reviews_timed_out) == (1, 1)
