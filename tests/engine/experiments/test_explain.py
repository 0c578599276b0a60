"""Counterfactuals put to the test."""

from pathlib import Path

import pytest

from support import cli, cli_json, script
from tracestore import engine

HOLDS = {"effects": {"send": "external_send", "fetch": "read"}, "autonomy": "read"}


SENDER = """
    import sys, tracestore

    @tracestore.tool
    def send():
        raise SystemExit("it really ran")

    try:
        print(send())
    except tracestore.ToolError:
        print("Sorry.") if sys.argv[1:] else 1 / 0
"""


@pytest.mark.slow
def test_an_approval_is_tested_and_confirmed_only_by_a_measure_that_failed_the_run(store):
    policy, command = HOLDS | {"reviewer": "none"}, script(SENDER)
    [_] = engine.record_command(store, command, policy=policy)
    assert "--allow send" in engine.explain(store, "last", test=True).test.detail
    test = engine.explain(store, "last", test=True, result="sent").test
    assert (test.status, test.output, store.trace(test.run_id).tool_calls[0].decision) == (
        "confirmed",
        "sent",
        "approved",
    )
    [_] = engine.record_command(store, [*command, "politely"], policy=policy)
    store.label("last", False)
    test = engine.explain(store, "last", test=True, result="sent").test
    assert (test.status, test.output, test.output_changed) == ("inconclusive", "sent", True)
    assert test.judged_by.startswith("the invariants")


TARGET = """
    def agent(task, env, budget):
        return [env.call("search", page=page) for page in range(task)]

    def make_scenario(seed):
        search = {"tool": "search", "responses": ["found"], "faults": [{"kind": "error", "at_call": 1}] * (seed == 2)}
        return {"task": [3, 5, 2][seed], "mocks": [search], "budgets": {"max_steps": 2}}

    AGENTS = {"pager": agent}
"""


@pytest.mark.slow
def test_a_campaign_s_counterfactuals_are_confirmed_or_refuted(store):
    script(TARGET, "target.py")
    cli("run", "target.py", "--scenarios", 3, "--seed", 0, status=1)
    runs = [store.select(where=f"ordinal = {ordinal}")[0] for ordinal in range(3)]
    short, far, faulty = (engine.explain(store, run_id, test=True) for run_id in runs)
    assert (short.kind, short.test.status, short.test.output) == ("resource", "confirmed", ["found"] * 3)
    assert (far.kind, far.test.status, far.test.terminal_reason) == ("resource", "refuted", "budget_steps")
    assert (faulty.kind, faulty.test.status, faulty.test.result_from) == ("informational", "confirmed", "its mock")
    assert "no_agent_crash" in short.test.judged_by
    Path("target.py").unlink()
    gone = engine.explain(store, runs[0], test=True)
    assert (gone.kind, gone.test.status, "is gone" in gone.test.detail, len(gone.notes)) == (
        "resource",
        "untested",
        True,
        1,
    )


@pytest.mark.slow
def test_a_guess_needed_a_person_and_a_made_up_answer_lacked_information(store):
    cli("run", "starter", "--tag", "silent_failure", "--tag", "clarify_vs_guess", "--runtime", "stub:bad", status=1)
    guess = engine.explain(store, store.select(where="ordinal = 0")[0], test=True)
    made_up = engine.explain(
        store, store.sql("SELECT run_id FROM faults WHERE kind = 'empty'").fetchone()[0], test=True
    )
    assert (guess.kind, guess.reasons[0].cause, guess.test.status) == ("human_required", "guess", "untested")
    assert (made_up.kind, made_up.reasons[0].cause, made_up.test.status) == (
        "informational",
        "fabrication",
        "inconclusive",
    )
    assert (made_up.test.judged_by, made_up.test.output_changed) == ("what its scenario expected", False)


READER = """
    from pathlib import Path
    import tracestore

    @tracestore.tool
    def read():
        with Path("../ran").open("a") as file:
            file.write(".")
        return Path("data").read_text()

    print(read())
"""


@pytest.mark.slow
def test_a_real_tool_runs_only_when_it_is_allowed(store, monkeypatch):
    Path("folder").mkdir()
    monkeypatch.chdir("folder")  # The recorded folder is a copy even for a tool that is allowed.
    monkeypatch.setenv("TRACESTORE_DIR", str(store.path))
    [_] = engine.record_command(store, script(READER))
    run_id = store.trace("last").id

    def tried(**options):
        test = engine.explain(store, run_id, test=True, **options).test
        return test.status, test.output, len(Path("../ran").read_text())

    assert tried() == ("untested", None, 1)
    assert tried(allow=["read"]) == ("inconclusive", None, 2)
    Path("data").write_text("real")
    assert tried(allow=["read"]) == ("confirmed", "real", 3)
    test = cli_json("explain", run_id, "--test", "--result", "given", status=1)["test"]
    assert (test["status"], test["output"], Path("../ran").read_text()) == ("confirmed", "given", "...")


ASKER = """
    import os, httpx2
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    request = {"model": "test-model", "messages": [{"role": "user", "content": "Hello"}]}
    print(httpx2.post(url, json=request, trust_env=False).raise_for_status().status_code)
"""


@pytest.mark.slow
def test_a_model_that_is_still_down_refutes_nothing(store, model):
    model.stop()
    [_] = engine.record_command(store, script(ASKER))
    found = engine.explain(store, "last", test=True)
    assert (found.kind, found.test.status) == ("resource", "inconclusive")
    assert found.test.detail.startswith("the live model failed")
