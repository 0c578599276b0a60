"""CrewAI's tools."""

import json
from typing import ClassVar

import scripted_server
from framework_checks import PARIS, TRIP, Case, FrameworkChecks

from tracestore.events import Gap

WEATHER = [[("get_weather", PARIS)]]
DELEGATED = {"task": "case:inner", "context": "None", "coworker": "Expert"}


def action(tool, args):
    return f"Thought: I will look.\nAction: {tool}\nAction Input: {json.dumps(args)}"


class TestCrewAI(FrameworkChecks):
    ENVIRONMENT, PROGRAM = "crewai", "with_crewai.py"
    CASES: ClassVar = {
        "function": Case(WEATHER),
        "parallel": Case(
            [[("get_weather", PARIS), ("get_tide", PARIS), ("plan", {"trip": TRIP}), ("twice_marked", PARIS)]]
        ),
        "raising": Case([[("broken", PARIS)]], failed=("broken",)),
        "ending": Case(WEATHER, tells_model=False, prints="Sunny in Paris"),
        "tool_class": Case([[("book_a_trip", TRIP)]], failed=("book_a_trip",)),
        "limited": Case(WEATHER, prints=", 1)"),
        "in_text": Case(
            [
                action("get_weather", PARIS),
                action("get_tide", PARIS),
                action("book_a_trip", TRIP),
                "Final Answer: Done",
            ],
            logged=[("get_weather", PARIS), ("get_tide", PARIS), ("book_a_trip", TRIP)],
            failed=("book_a_trip",),
            has_ids=False,
        ),
        "without_a_crew": Case([[("get_tide", PARIS)]]),
        "delegation": Case(
            [[("delegate_work_to_coworker", DELEGATED)]],
            logged=[("delegate_work_to_coworker", DELEGATED), ("get_weather", PARIS)],
            inner={"inner": WEATHER},
        ),
        "mcp": Case(WEATHER),
        "dated": Case([]),
    }

    def test_the_date_in_the_prompt_is_the_recorded_one(self, program):
        recorded = program.record("dated", DATE_FORMAT="%Y %H:%M:%S.%f")
        assert "Current Date" in json.dumps(recorded.requests)
        assert program.tracestore("replay", recorded.trace.id, DATE_FORMAT="%Y %H:%M:%S.%f").requests == []

    def test_its_own_tracing_hides_nothing(self, program):
        tracing = {"CREWAI_TRACING_ENABLED": "true", "CREWAI_USER_PAT": "dummy"}
        with scripted_server.serve() as platform:
            trace = program.record("function", CREWAI_PLUS_URL=platform.url, **tracing).trace
        assert platform.requests and [gap.hides for gap in trace.of_type(Gap)] == [[]]
        program.tracestore("replay", trace.id, CREWAI_PLUS_URL=platform.url, **tracing)
