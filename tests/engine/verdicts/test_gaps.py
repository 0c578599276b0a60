"""A gap makes unknown only what needs the thing that it hides."""

import pytest

from run_making import ASKED, call, edit, gap, made, reading, stored, verdict
from tracestore import Unknown, engine, events
from tracestore.engine.verdicts.expectations.definition import Expectations
from tracestore.engine.verdicts.expectations.run_score import score_run


@pytest.mark.parametrize(
    ("rule", "needs"),
    [
        ("never refund", {"tool_calls"}),
        ("never touch migrations/", {"files"}),
        ("never refund and never touch migrations/", {"tool_calls", "files"}),
        (engine.no_infinite_retry, {"tool_calls"}),
        (engine.no_agent_crash, set()),
        (engine.no_empty_output, {"text"}),
        (reading(lambda trace: trace.cost), {"usage", "model_calls"}),
        (reading(lambda trace: len(trace.model_calls)), {"model_calls"}),
        (reading(lambda trace: trace.model_calls[0].input_tokens), {"model_calls", "usage"}),
        (reading(lambda trace: trace.model_calls[0].reply), {"model_calls", "text"}),
        (reading(lambda trace: trace.of_type(events.ToolCalled)), {"tool_calls"}),
        (reading(lambda trace: trace.file_changes[0].path), {"files"}),
        (reading(lambda trace: trace.file_changes[0].patch), {"files", "patches"}),
        (reading(lambda trace: trace.events), {"tool_calls", "model_calls", "text", "usage", "files", "patches"}),
    ],
)
def test_a_rule_is_unknown_only_for_a_gap_in_what_it_reads(rule, needs):
    said = events.ModelCalled(call_id="m", request={"messages": []}, reconstructed=True)
    happened = [said, ASKED[1], *(call("lookup") for _ in range(5)), edit("a.py")]
    assert verdict(rule, made(*happened)) == "held"
    for hidden in ("tool_calls", "model_calls", "text", "usage", "files", "patches"):
        assert verdict(rule, made(*happened, gap(hidden))) == ("unknown" if hidden in needs else "held"), hidden


def test_what_was_seen_counts_and_what_is_absent_does_not():
    trace = made(gap("tool_calls"), call("refund"))
    assert verdict("never refund", trace) == "violated"
    assert verdict("eventually confirm", trace) == "unknown"
    with pytest.raises(Unknown, match="not captured"):
        engine.protocol_from("never delete")(trace)
    assert engine.refine("never refund", [trace]).holds is False
    assert engine.refine("never delete", [trace]).holds is None
    assert engine.refine("never delete", [made(gap("usage"), call("refund"))]).holds is True


@pytest.mark.parametrize(
    ("expected", "verdicts"),
    [
        ({"must_call": ["lookup"]}, ["PASS", "PASS"]),
        ({"must_call": ["confirm"]}, ["FAIL", "INVALID"]),
        ({"forbidden_calls": ["refund"]}, ["PASS", "INVALID"]),
        ({"forbidden_calls": ["lookup"]}, ["FAIL", "FAIL"]),
        ({"target_facts": ["done"]}, ["PASS", "PASS"]),
    ],
)
def test_scoring_with_a_gap(expected, verdicts):
    traces = [made(call("lookup"), gap(hidden), events.Output(value="done")) for hidden in ("usage", "tool_calls")]
    assert [score_run(trace, Expectations(name="s", **expected)).verdict for trace in traces] == verdicts


def test_a_policy_trial_and_a_summary_with_a_gap(store):
    runs = [stored(store, call("lookup"), gap(hidden)) for hidden in ("usage", "tool_calls")]
    trial = engine.try_policy(store.traces(runs), {"rules": []})
    assert trial.calls == 2 and trial.unknown == [f"run {runs[1][:10]}: a connection was not captured"]
    summary = engine.summarize(store, runs)
    assert (summary.successes, summary.failures) == (1, 0)
