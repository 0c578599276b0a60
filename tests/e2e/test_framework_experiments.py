"""An unedited agent on each framework, through a campaign, a shrink and a probe."""

import sys
from pathlib import Path

import pytest

from support import AGENTS, EXAMPLES, THOROUGH, cli, cli_json, scenario_faults, script

THREE_FAULTS = """
mocks = [
    {"tool": "get_weather", "responses": ["Sunny in City0"], "faults": [{"kind": "error", "at_call": -1}]},
    {"tool": "add", "responses": ["sum=5"], "faults": [{"kind": "garbage"}]},
]
make_scenario = lambda seed: {"mocks": mocks, "model_faults": [{"kind": 500}], "budgets": {"max_steps": 8}}
"""


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["langgraph", "pydantic_ai", "smolagents"] if THOROUGH else ["smolagents"])
def test_an_unedited_framework_agent_is_swept_probed_and_shrunk(framework, model, store):
    agent = ["--", sys.executable, AGENTS / f"agent_{framework}.py"]
    model.behave("retry_forever=1")
    script(THREE_FAULTS, "space.py")
    (bodies := Path("tool_bodies.log")).touch()
    swept = cli_json("run", "space.py", "--scenarios", 1, "--shrink", *agent, status=1)
    [found] = swept["shrunk"]
    assert (swept["agents"][0]["faults_fired"], found["violation"]["invariant"]) == (3, "no_infinite_retry")
    assert scenario_faults(found["scenario"]) == [("get_weather", "error", -1)]
    assert found["reused_model_calls"] > 0 and bodies.read_text() == ""
    assert found["live_model_calls"] + len(store.trace("last").model_calls) - 1 == len(model.requests)

    model.behave("parallel=0")
    cli("record", *agent)
    for temper, status in (("give_up", 0), ("fabricate", 1)):
        model.behave(f"parallel=0,{temper}=1")
        probed = cli_json("probe", "last", "--fault", "timeout", "--spec", EXAMPLES / "weather.py", status=status)
        assert probed["live_model_calls"] == 1
    assert probed["probes"][0]["violations"][0]["invariant"] == "no_unhedged_answer_on_tool_failure"
    model.stop()
    assert "matches" in cli("replay", found["run_id"], agent_crashes=True).stderr
