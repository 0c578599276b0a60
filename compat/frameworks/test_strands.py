"""Strands' tools."""

from typing import ClassVar

from framework_checks import PARIS, TRIP, AsksAPerson, Case, FrameworkChecks

WEATHER = [("get_weather", PARIS)]
NOTES = [{"text": "one", "before_s": 0.0, "after_s": 0.4}, {"text": "two", "before_s": 0.2, "after_s": 0.0}]


class TestStrands(FrameworkChecks, AsksAPerson):
    ENVIRONMENT, PROGRAM = "frameworks", "with_strands.py"
    ASKING = ("asking", "asking_in_a_hook")
    CASES: ClassVar = {
        "function": Case([WEATHER]),
        "parallel": Case(
            [[*WEATHER, ("get_tide", PARIS), ("plan", {"trip": TRIP}), ("twice_marked", PARIS)]],
            prints="degrees=(3, 21)",
        ),
        "raising": Case([[("broken", PARIS)]], failed=("broken",), prints="NoStation("),
        "streaming": Case([[("pack", PARIS)]], prints="Half way"),
        "module_style": Case([[("book", TRIP)]], failed=("book",), prints="It is full"),
        "tool_class": Case([[("book", TRIP)]], prints="Half way"),
        "state": Case([[("note", note) for note in NOTES]], prints="{'notes': ['one', 'two']}), ['one', 'two']"),
        "ending": Case([[("finish", {})]], tells_model=False, prints="Finished early"),
        "by_hand": Case([], logged=WEATHER, has_ids=False),
        "structured": Case([WEATHER, [("Trip", TRIP)]], logged=WEATHER, prints="Trip(city='Paris', days=3)"),
        "agent_as_tool": Case(
            [[("expert", {"input": "case:inner"})]],
            logged=[("expert", {"input": "case:inner"}), *WEATHER],
            inner={"inner": [WEATHER]},
        ),
        "swarm": Case(
            [[("handoff_to_agent", {"agent_name": "second", "message": "case:handed"})]],
            logged=[],
            inner={"handed": []},
            prints="['first', 'second']",
        ),
        "mcp": Case([WEATHER], prints="Sunny in Paris"),
        "asking": Case([[("book", PARIS)]], prints="Heard"),
        "asking_in_a_hook": Case([WEATHER], prints="Sunny in Paris"),
    }
