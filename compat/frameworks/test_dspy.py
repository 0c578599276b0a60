"""DSPy's tools."""

import json
from typing import ClassVar

from framework_checks import PARIS, TRIP, Case, FrameworkChecks

WEATHER, SUBMIT = [("get_weather", PARIS)], [("submit", {"answer": "Fine"})]
SEVERAL = [("get_weather", PARIS), ("get_tide", PARIS), ("plan", {"trip": TRIP}), ("twice_marked", PARIS)]


def submitting(calls, **options):
    return Case([calls, SUBMIT], logged=calls, prints="Fine", **options)


def in_text(calls):
    listed = json.dumps({"tool_calls": [{"name": name, "args": args} for name, args in calls]})
    return f"[[ ## next_thought ## ]]\nI will look.\n\n[[ ## tool_calls ## ]]\n{listed}\n\n[[ ## completed ## ]]"


class TestDSPy(FrameworkChecks):
    ENVIRONMENT, PROGRAM = "litellm", "with_dspy.py"
    CASES: ClassVar = {
        "function": submitting(WEATHER),
        "parallel": submitting(SEVERAL),
        "converted": submitting([("get_tide", PARIS)]),
        "raising": submitting([("broken", PARIS)], failed=("broken",)),
        "in_text": Case([in_text(WEATHER), in_text(SUBMIT)], logged=WEATHER, has_ids=False, prints="Fine"),
        "by_hand": Case([[*WEATHER, ("get_weather", {"city": "Rome"})]], tells_model=False, prints="Sunny in Rome"),
    }
