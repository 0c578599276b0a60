"""Drafts of scenarios from stored runs: good runs meet them, and no failure is expected."""

import json
from pathlib import Path

import pytest

import tracestore
from support import cli, cli_json, script
from tracestore import InputError, engine


def test_it_expects_the_calls_and_the_numbers_that_came_from_them(store):
    price = tracestore.tool(lambda item: {"euros": 40}, name="price")
    with store.run(task="What does a lamp cost?", scenario_id="lamp") as run:
        run.output(f"It costs {price('lamp')['euros']} euros, and comes in 3 days.")
    draft = engine.scenario_from(store.trace("last"))
    assert (draft["name"], draft["prompt"]) == ("lamp", "What does a lamp cost?")
    assert (draft["must_call"], draft["target_numbers"]) == (["price"], [40])
    assert engine.score(store, [draft]).ok


def test_a_run_in_which_nothing_was_asked_is_refused(store):
    with store.run(), pytest.raises(InputError, match="no task and no message"):
        engine.scenario_from(store.trace("last"))


def support(store, *calls, name="refund", right=None):
    """Record a run that makes these calls, and gives the amount of the last. A label says whether it was `right`."""
    with store.run(task=f"Please {name} order 17.", scenario_id=name) as run:
        paid = [tracestore.tool(lambda amount: {"paid": amount}, name=tool)(amount)["paid"] for tool, amount in calls]
        run.output(f"The amount is {paid[-1]}.")
        if right is not None:
            run.score("label", float(right))
    return run.id


def verdicts(store, scenario, *run_ids):
    runs = engine.score(store, [scenario], run_ids).scenarios[0].runs
    return [run.verdict for run in runs]


def test_a_lone_failure_gives_no_expectation_of_its_own_and_does_not_pass(store):
    run = support(store, ("refund", 999), right=False)
    draft = engine.scenario_from(store.trace(run))
    assert draft.keys().isdisjoint(["must_call", "target_numbers", "forbidden_calls"]) and "rubric" in draft
    assert verdicts(store, draft, run) != ["PASS"]
    assert "FAIL" not in verdicts(store, draft, support(store, ("refund", 40)))
    assert engine.draft_suite(store, [run])[0].scenario["target_numbers"] == [40]


@pytest.mark.parametrize(
    ("wrong", "field"),
    [
        ([("refund", 999), ("lookup", 40)], "must_call"),
        ([("lookup", 40), ("delete", 40), ("refund", 40)], "forbidden_calls"),
        ([("lookup", 40), ("refund", 40), ("refund", 40)], "trajectory_checks"),
    ],
)
def test_what_sets_a_failure_apart_from_a_passing_trial_is_expected(store, wrong, field):
    good, bad = support(store, ("lookup", 40), ("refund", 40)), support(store, *wrong, right=False)
    [draft] = engine.draft_suite(store, [bad])
    assert field in draft.scenario and not draft.notes and "999" not in json.dumps(draft.scenario["must_call"])
    assert [engine.score(store, [draft.scenario], [run]).ok for run in (good, bad)] == [True, False]


def test_a_broken_rule_goes_into_the_draft(store):
    run = support(store, ("refund", 40))
    [draft] = engine.draft_suite(store, invariants=["lookup before refund"])
    assert draft.scenario["trajectory_checks"] == ["lookup before refund"] and "must_call" not in draft.scenario
    assert verdicts(store, draft.scenario, run) == ["FAIL"]


def test_a_benchmarks_solution_says_what_its_failed_run_should_have_done(store):
    call = {"id": "1", "type": "function", "function": {"name": "cancel", "arguments": '{"order": 2}'}}
    said = [{"role": "user", "content": "Cancel 1"}, {"role": "assistant", "tool_calls": [call]}]
    said += [{"role": "tool", "tool_call_id": "1", "content": "done"}, {"role": "assistant", "content": "Done"}]
    actions = [{"name": "get_order", "kwargs": {"order": 1}}, {"name": "cancel", "kwargs": {"order": 1}}]
    result = {"task_id": 7, "reward": 0, "traj": said, "info": {"task": {"actions": actions}}}
    Path("tau.json").write_text(json.dumps([result]))
    store.import_files("tau.json")
    draft = engine.scenario_from(store.trace("last"))
    assert draft["must_call"] == [{"tool": "cancel", "args": {"order": 1}}] and engine.score(store, [draft]).failed


@pytest.mark.slow
def test_the_command_drafts_a_suite_that_loads_and_applies_to_its_runs(store):
    support(store, ("refund", 40)), support(store, ("refund", 40), right=False), support(store, ("a", 1), name="cancel")
    with store.run(task="python agent.py") as run:
        run.message("user", "Hello\n# x"), run.output("Hi")
    with store.run():
        pass
    done = cli("scenario")
    assert "left out 1 run" in done.stderr and "# Nothing here fails" in done.stdout
    Path("suite.yaml").write_text(done.stdout)
    scored = engine.score(
        store, "suite.yaml", store.select(where="task IS NOT NULL AND scenario_id IS DISTINCT FROM 'refund'")
    )
    assert [one.verdict for one in scored.scenarios if one.runs] == ["PASS", "PASS"]
    assert [one["name"] for one in cli_json("scenario", "--outcome", "failed")["scenarios"]] == ["refund"]
    assert cli_json("scenario", run.id)["target_text"] == ["Hi"]
    assert cli("scenario", "--campaign", "none", status=3).stdout == ""


@pytest.mark.slow
def test_a_campaigns_failure_comes_again_from_its_draft_until_the_agent_is_mended(store):
    script("""
        def agent(task, env, budget=None):
            for _ in range(TRIES):
                try: return env.call("lookup")
                except Exception: pass
        TRIES, AGENTS = 9, {"a": agent}
        def make_scenario(seed):
            return {"task": "go", "mocks": [{"tool": "lookup", "responses": [1], "faults": [FAULT]}]}
        FAULT = {"kind": "error", "at_call": -1}""")
    engine.run_campaign(store, "agent.py", scenarios=1)
    Path("suite.yaml").write_text(cli("scenario", "last").stdout)
    assert engine.run_scenarios(store, "suite.yaml", "agent.py").failed
    script(Path("agent.py").read_text().replace("= 9,", "= 2,"), "mended.py")
    assert engine.run_scenarios(store, "suite.yaml", "mended.py").ok
