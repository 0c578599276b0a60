"""Google ADK's tools. Gemini's scripted replies give their calls no ids, so ADK makes some up."""

from functools import partial
from typing import ClassVar

from framework_checks import PARIS, TRIP, AsksAPerson, FrameworkChecks
from framework_checks import Case as AnyCase

Case = partial(AnyCase, has_ids=False)
WEATHER = [("get_weather", PARIS)]


class TestADK(FrameworkChecks, AsksAPerson):
    ENVIRONMENT, PROGRAM = "frameworks", "with_adk.py"
    ASKING = ("confirming", "asking", "long_running")
    CASES: ClassVar = {
        "function": Case([WEATHER]),
        "parallel": Case(
            [[*WEATHER, ("get_tide", PARIS), ("plan", {"trip": TRIP}), ("twice_marked", PARIS)]],
            prints="Forecast(city='Paris', degrees=(3, 21))",
        ),
        "raising": Case([[("broken", PARIS)]], failed=("broken",), prints="NoStation('none in Paris')"),
        "tool_class": Case([[("book", TRIP)]]),
        "streaming": Case([[("pack", PARIS)]], prints="'packed': 'Paris'"),
        "state": Case(
            [[("note", {"text": "one"})], [("note", {"text": "two"})]],
            prints="{'notes': ['one', 'two'], 'last': 'two'}, ['note.txt']",
        ),
        "with_a_node": Case([[("note", {"text": "one"})]], prints="'remembered': 'one'"),
        "ending": Case([[("finish", {})]], tells_model=False, prints="([{'result': 'Finished'}],"),
        "leaving_a_loop": Case([[("exit_loop", {})]], logged=[], prints="([{'result': None}],"),
        "transfer": Case([[("transfer_to_agent", {"agent_name": "second"})]], logged=[], prints="('second', 'Done')"),
        "structured": Case([WEATHER, [("set_model_response", TRIP)]], logged=WEATHER, prints="'trip': {'city'"),
        "from_langchain": Case([WEATHER]),
        "agent_as_tool": Case(
            [[("expert", {"request": "case:inner"})]],
            logged=[("expert", {"request": "case:inner"}), *WEATHER],
            inner={"inner": [WEATHER]},
            prints="'expert_said': 'Done'",
        ),
        "mcp": Case([WEATHER], prints="Sunny in Paris"),
        "confirming": Case([WEATHER], prints="Sunny in Paris"),
        "asking": Case([[("book", PARIS)]], prints="Heard"),
        "long_running": Case([[("order", PARIS)]], prints="Done"),
    }

    def test_a_write_to_a_real_service_is_skipped_and_pointed_out(self, program):
        trace = program.record("state", ARTIFACTS="artifacts").trace
        again = program.tracestore("replay", trace.id, ARTIFACTS="elsewhere")
        assert (
            "save_artifact in ADK's FileArtifactService" in again.stdout + again.stderr
            and "note.txt" not in again.said[0]
        )
