"""AutoGen's tools."""

from typing import ClassVar

from framework_checks import PARIS, TRIP, Case, FrameworkChecks

WEATHER = [[("get_weather", PARIS)]]


class TestAutoGen(FrameworkChecks):
    ENVIRONMENT, PROGRAM = "frameworks", "with_autogen.py"
    CASES: ClassVar = {
        "function": Case(WEATHER),
        "parallel": Case(
            [[("get_weather", PARIS), ("get_tide", PARIS), ("plan", {"trip": TRIP}), ("twice_marked", PARIS)]],
            prints="degrees=(3, 21))",
        ),
        "raising": Case([[("broken", PARIS)]], failed=("broken",), prints="none in Paris"),
        "ending": Case(WEATHER, tells_model=False, prints="Sunny in Paris"),
        "tool_class": Case([[("book", TRIP)]]),
        "streaming": Case([[("pack", TRIP)]], prints="Half way"),
        "workbench": Case(WEATHER, failed=("get_weather",), prints="Closed"),
        "from_langchain": Case(WEATHER),
        "agent_as_tool": Case(
            [[("expert", {"task": "case:inner"})]],
            logged=[("expert", {"task": "case:inner"}), ("get_weather", PARIS)],
            inner={"inner": WEATHER},
            prints="Sunny in Paris",
        ),
        "handoff": Case([[("transfer_to_second", {})]], logged=[], prints="second"),
        "core": Case(WEATHER, tells_model=False),  # Its loop drops the text of any error.
    }
