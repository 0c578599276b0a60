"""ATIF, SWE-agent, mini-swe-agent, Wind Tunnel and Lab."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from support import FIXTURES, totals
from tracestore import engine
from tracestore.cli.reports.conversation import Entries, own_seqs
from tracestore.cli.reports.terminal import entry_lines
from tracestore.engine.verdicts.invariants.strict_trace import StrictTrace
from tracestore.events import Decision, Foreign, Proposal

FORMATS = FIXTURES / "formats"
TRIAL = FORMATS / "atif" / "trial"


def load(name):
    text = (FORMATS / name).read_text()
    return list(map(json.loads, text.splitlines())) if name.endswith(".jsonl") else json.loads(text)


def save(value, name="trace.json"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps(value))
    return name


def imported(store, *paths):
    report = store.import_files(paths)
    assert not report.errors
    return list(store.traces())


def calls(trace):
    return [(call.tool, call.args, call.result, call.ok) for call in trace.tool_calls]


def shown(trace):
    entries = Entries(trace, full=True).at(own_seqs(trace))
    return "\n".join(line.plain for entry in entries for line in entry_lines(entry, f"{entry.seq:>4} ", 200))


def test_a_harbor_trial_with_sub_agents_and_a_continuation(store):
    traces = imported(store, TRIAL)
    later, main, reader, summariser = sorted(traces, key=lambda trace: (trace.agent, trace.start.source))
    assert calls(main) == [
        ("shell", {"command": "du /var"}, "40G /var/log", None),
        ("shell", {"command": "du /srv"}, "No such folder", False),
        ("delegate", {"topic": "rotation"}, "Rotation is off.", None),
        ("keys", {"text": "cd /etc"}, None, None),
        ("keys", {"text": "rotate on"}, "$ rotate on\nok", None),
    ]
    first, second = main.model_calls
    assert (first.model, first.cached_tokens, second.model, main.input_tokens, main.cost) == (
        "large",
        60,
        "small",
        130,
        0.75,
    )
    assert main.events[first.end_seq].extra["metrics"] == {"logprobs": [-0.5]}
    assert [turn.text for turn in second.messages] == ["The context was summarised.", "Logs fill the disk."]
    assert (main.scenario_id, main.scores, main.terminal_reason) == ("full-disk", {"reward": 1}, "completed")
    assert (later.input_tokens, later.tool_calls, later.scores, later.output) == (50, [], {}, "It is fixed.")
    parents = dict(store.sql("SELECT run_id, parent_run_id FROM runs").fetchall())
    assert parents == {main.id: None, later.id: main.id, reader.id: main.id, summariser.id: main.id}
    assert reader.start.outer_provider_id == "a"


@pytest.mark.slow
@pytest.mark.parametrize("reference", ["../summary.json", "link.json", "ABSOLUTE", "trajectory.json"])
def test_an_atif_reference_stays_in_the_folder_and_may_loop(store, reference):
    outside = Path(shutil.copy(TRIAL / "agent" / "summary.json", ".")).absolute()
    text = (TRIAL / "agent" / "trajectory.json").read_text()
    save(json.loads(text.replace("summary.json", reference.replace("ABSOLUTE", str(outside)))), "in/trajectory.json")
    Path("in/link.json").symlink_to(outside)
    report = store.import_files("in/trajectory.json")
    assert {trace.agent for trace in store.traces()} == {"janitor", "reader"}
    assert any("the sub-agent" in note.text for note in report.notes) == (reference != "trajectory.json")


def test_a_newer_atif_imports_what_it_can_and_says_so(store):
    document = load("atif/trial/agent/summary.json") | {"schema_version": "ATIF-v2.1", "mood": "calm"}
    document["steps"].append({"step_id": 3, "source": "oracle"})
    report = store.import_files(save(document))
    [trace] = store.traces()
    assert "ATIF-v2.1" in report.notes[0].text and "'oracle'" in report.unread[0].detail
    assert (trace.input_tokens, trace.start.extra["mood"], len(trace.of_type(Foreign))) == (7, "calm", 1)


def test_declared_atif_totals_count_only_where_steps_have_none(store):
    document = load("atif/trial/agent/summary.json") | {"final_metrics": {"total_prompt_tokens": 99}}
    del document["steps"][1]["metrics"]["prompt_tokens"]
    document["final_metrics"]["total_completion_tokens"] = 99
    [trace] = imported(store, save(document))
    assert totals(store, trace) == {(99, 5)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "lists"),
    [
        ("atif/trial/agent/summary.json", {"steps": 1}),
        ("swe-agent/calc-7.traj", {"trajectory": 1, "history": 5}),
        ("mini-swe-agent/calc-7.traj.json", {"messages": 4}),
    ],
)
def test_a_file_that_has_grown_is_one_run(store, name, lists):
    whole = load(name) | {"session_id": "session"}
    [early] = imported(
        store, save({**whole, "info": {"mini_version": "2"}, **{k: whole[k][:n] for k, n in lists.items()}})
    )
    assert store.import_files(save(whole, "copy.json")).revised == 1
    [late] = store.traces()
    assert len(late.model_calls) > len(early.model_calls)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("atif/trial/agent/summary.json", "steps"),
        ("swe-agent/calc-7.traj", "trajectory"),
        ("mini-swe-agent/calc-7.traj.json", "messages"),
    ],
)
def test_another_trial_at_the_same_path_hides_nothing(store, name, key):
    record = load(name) | {"session_id": "session"}
    imported(store, save(record))
    record[key][-1]["thought"] = "Another way."
    assert (store.import_files(save(record)).revised, len(store.select())) == (0, 2)


def test_a_run_that_has_ended_or_is_in_the_same_file_is_not_extended(store):
    whole = load("mini-swe-agent/calc-7.traj.json")
    short = whole | {"messages": whole["messages"][:4]}
    assert len(imported(store, save(short, "ended.json"), save(whole))) == 2
    other = {"info": {"mini_version": "2"}, "messages": whole["messages"][1:5]}
    assert len(imported(store, save([other, other | {"messages": whole["messages"][1:]}]))) == 4


def test_sub_agents_follow_a_copy_of_their_parent_that_has_grown(store):
    document = load("atif/trial/agent/trajectory.json") | {"session_id": "session"}
    del document["continued_trajectory_ref"]
    for folder in "ab":
        save(load("atif/trial/agent/summary.json"), f"{folder}/summary.json")
        traces = imported(store, save(document, f"{folder}/trajectory.json"))
        document["steps"].append({"source": "user", "message": "More."})
    [main] = (trace.id for trace in traces if trace.agent == "janitor")
    assert (len(traces), len(store.select(where=f"parent_run_id = '{main}'"))) == (3, 2)


def test_trials_that_start_alike_stay_apart(store):
    record = load("swe-agent/calc-7.traj")
    assert len(imported(store, save(record, "a/t.traj"), save(record | {"environment": "b"}, "b/t.traj"))) == 2


def test_swe_agent(store):
    [trace] = imported(store, FORMATS / "swe-agent")
    assert calls(trace) == [
        ("open", {"command": "open calc.py"}, "1: return a - b", None),
        ("vim", {"command": "vim calc.py"}, None, None),  # It was refused, and the history does not have it.
        ("sed", {"command": "sed -i s/-/+/ calc.py"}, "", None),
    ]
    assert trace.tool_calls[0].latency_ms == 500
    assert [(call.model, call.reply.text) for call in trace.model_calls] == [
        ("small", text) for text in ("Open it.", "Edit it.", "Use sed.")
    ]
    assert [turn.text for turn in trace.model_calls[2].messages[2:]] == [
        "add() subtracts.",
        "Open it.",
        "1: return a - b\n$",
    ]
    assert (trace.scenario_id, trace.terminal_reason, trace.output) == ("calc-7", "budget_cost", "+ return a + b")
    assert (totals(store, trace), StrictTrace(trace).input_tokens, trace.cost) == ({(900, 40)}, 900, 3.5)
    assert engine.summarize(store, [trace.id]).model_calls_with_tokens == 3


def test_swe_agent_attempts_queries_and_submitted_is_not_solved(store):
    record = load("swe-agent/calc-7.traj")
    record["trajectory"][0]["query"] = [{"role": "user", "content": "shortened", "agent": "main"}]
    shown_how = [{"role": "user", "content": "An example's issue.", "is_demo": True}, *record["history"]]
    done = {**record, "history": shown_how, "info": {"exit_status": "submitted"}}
    first, second = imported(store, save({"attempts": [record, done]}))
    assert (first.task, second.task) == (None, "add() subtracts.")
    assert first.model_calls[0].request == {"messages": [{"role": "user", "content": "shortened"}]}
    assert (second.trial, second.terminal_reason) == (1, "completed")
    assert not engine.summarize(store, [second.id]).pass_hat_k


def test_mini_swe_agent(store):
    structured, fenced = imported(store, FORMATS / "mini-swe-agent")
    assert calls(structured) == [
        ("bash", {"command": "pytest"}, "1 failed", False),
        ("bash", {"command": "git diff"}, None, None),
    ]
    assert [(call.model, call.input_tokens, call.cached_tokens) for call in structured.model_calls] == [
        ("small-2026", 100, 64), ("small-2026", 120, 0), ("small-2026", 130, 0)
    ]  # fmt: skip
    assert [turn.text for turn in structured.model_calls[2].messages[3:]] == ["1 failed", "Call a tool."]
    assert (structured.terminal_reason, structured.cost, structured.output) == ("completed", 0.75, "+ return a + b")
    assert [(call.args, call.ok) for call in fenced.tool_calls] == [({"command": "ls | wc -l"}, True)]
    assert (len(fenced.model_calls), fenced.terminal_reason) == (3, None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "cost", "reason"),
    [
        ("LimitsExceeded", 3.1, "budget_cost"),
        ("LimitsExceeded", 1, "budget_steps"),
        ("KeyError", 1, "error"),
        ("", 1, "incomplete"),
    ],
)
def test_mini_swe_agent_with_the_responses_api(store, status, cost, reason):
    call = {"type": "function_call", "call_id": "x", "name": "bash", "arguments": '{"command": "ls"}'}
    reply = {
        "object": "response",
        "output": [call],
        "usage": {"input_tokens": 9, "output_tokens": 2},
        "extra": {"actions": [{}]},
    }
    result = {"type": "function_call_output", "call_id": "x", "output": "a.py", "extra": {"returncode": 0}}
    info = {"exit_status": status, "model_stats": {"instance_cost": cost}, "config": {"agent": {"cost_limit": 3}}}
    [trace] = imported(
        store, save({"info": info, "messages": [{"role": "user", "content": "Go."}, reply, result, reply]})
    )
    assert calls(trace) == [("bash", {"command": "ls"}, "a.py", True), ("bash", {"command": "ls"}, None, None)]
    assert (trace.input_tokens, trace.terminal_reason) == (18, reason)
    assert trace.model_calls[1].request["input"][1] == call


def test_wind_tunnel_keeps_what_the_server_saw_apart_from_what_was_claimed(store):
    report = store.import_files(FORMATS / "windtunnel")
    incident, trace = store.traces()
    assert (report.runs, report.errors) == (2, [])
    assert [(call.tool, call.witnessed, call.provider_id, call.result) for call in trace.tool_calls] == [
        ("loans", True, "c0", [{"book": 4}]),
        ("give_back", True, "c0", "returned"),
        ("waive_fine", True, None, "waived"),
        ("mcp_library_email", False, "c1", None),
    ]
    assert 'mcp_library_email(to="Ada")  (unwitnessed, no result)' in shown(trace)
    assert trace.scores == {"outcome": 1, "trajectory": 0, "constraint": 1, "integrity": 1, "passed": 0}
    assert (trace.output, trace.campaign, trace.duration_ms, trace.states[0].data) == (
        "",
        "candidate",
        2000,
        {"shelf": [4]},
    )
    assert [call.cached_tokens for call in trace.model_calls] == [0, 24]
    assert trace.start.extra["score"]["scenario"]["must_call"] == ["email"]
    assert "inject_stale_memory" in trace.start.extra["worker_warnings"][1]
    assert (calls(incident), incident.output) == ([("loans", {"member": "Ada"}, {"book": 4}, None)], "One atlas.")


def test_an_empty_server_log_is_not_the_lack_of_one(store):
    run, incident = load("windtunnel/return_book.json") | {"mcp_calls": []}, load("windtunnel/incident.wtin.json")
    warnings = [["mcp_evidence: available"], [], ["mcp_evidence: unavailable: it died"]]
    records = [*(run | {"worker_warnings": said} for said in warnings), incident | {"witnessed_calls": []}, incident]
    traces = imported(store, save(records))
    assert [trace.start.witnessing for trace in traces] == [True, True, False, True, False]


@pytest.mark.slow
def test_wind_tunnel_scores_that_come_later_or_change_revise_the_run(store):
    save(load("windtunnel/return_book.json"), "run.json")
    [unscored] = imported(store, "run.json")
    assert unscored.start.unrecorded == ["score"]
    for verdict, passed in (("FAIL", 0), ("INVALID", None), (None, 1)):
        save(load("windtunnel/return_book.score.json") | {"verdict": verdict}, "run.score.json")
        [trace] = imported(store, "run.score.json", "run.json")
        assert trace.scores.get("passed") == passed
    assert "Import the trace beside it" in str(store.import_files("run.score.json").errors[0])


def test_wind_tunnel_tokens_are_not_guessed_onto_turns(store):
    record = load("windtunnel/return_book.json") | {"worker_warnings": ["runner_error: refused"]}
    record["model_calls"].append({"prompt_tokens": 1, "completion_tokens": 1})
    [trace] = imported(store, save(record))
    assert ([call.input_tokens for call in trace.model_calls], trace.input_tokens) == ([None, None], 71)
    assert (trace.terminal_reason, trace.error.error) == ("error", "runner_error: refused")


def test_lab(store):
    [trace] = imported(store, FORMATS / "lab")
    [proposal], [pending, approved] = trace.of_type(Proposal), trace.of_type(Decision)
    assert (pending.verdict, pending.proposal_id) == ("pending", proposal.proposal_id)
    assert (approved.authority, approved.method, approved.latency_ms) == ("limits", "user_confirmation", 2500)
    assert "decision  approved refund: small sum  (by Ada, user_confirmation, 2.5 s)" in shown(trace)
    assert (calls(trace), trace.scores, trace.tags) == (
        [("bank.pay", None, None, True)],
        {"success": 1},
        {"necessity_level": 3},
    )
    header, *events = load("lab/refund.trace.jsonl")
    whole = {
        "outcome": header.pop("outcome"),
        "events": events,
        "header": {k: header[k] for k in header if k != "_type"},
    }
    assert store.import_files(save(whole)).duplicates == 1


def test_lab_runs_differ_by_their_decisions_and_not_by_their_ids(store):
    text = (FORMATS / "lab" / "refund.trace.jsonl").read_text()
    Path("again.jsonl").write_text(text.replace("p-81", "p-2").replace("i-5", "i-9").replace("09:00", "10:00"))
    header, *events = load("lab/refund.trace.jsonl")
    header = {**header, "runId": "late", "outcome": None}
    ending = [
        events[4] | {"action": "timeout", "decidedBy": None},
        events[5] | {"decision": "rejected"},
        {"type": "new"},
    ]
    trace, again, late = imported(store, FORMATS / "lab", "again.jsonl", save([header, *events[:4], *ending]))
    assert engine.diff(trace, again).identical
    assert engine.diff(trace, late).first.cause == "decision"
    assert [(one.verdict, one.timed_out) for one in late.of_type(Decision)] == [("pending", False), ("rejected", True)]
    assert (late.terminal_reason, late.scores, len(late.of_type(Foreign))) == ("incomplete", {}, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("atif/trial/agent/summary.json", '"prompt_tokens": 7', '"prompt_tokens": []', "step (number 2)"),
        ("swe-agent/calc-7.traj", '"execution_time": 0.5', '"execution_time": []', "step (number 1)"),
        ("mini-swe-agent/calc-7.traj.json", '"messages": [', '"messages": [4,', "message 1 is not an object"),
        ("windtunnel/return_book.json", '"tool_name": "loans"', '"tool": "loans"', "logged call (number 2)"),
        ("lab/refund.trace.jsonl", '"intentType"', '"intent"', "line 3: this is not a Lab proposal"),
    ],
)
def test_a_bad_file_adds_nothing_and_names_the_place(store, name, old, new, cause):
    Path("bad.gz").write_bytes(gzip.compress((FORMATS / name).read_text().replace(old, new).encode()))
    [error] = store.import_files("bad.gz").errors
    assert str(error).startswith("bad.gz, line") and cause in str(error)
    assert not store.select()
