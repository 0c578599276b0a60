"""LlamaIndex's tools."""

from typing import ClassVar

from framework_checks import PARIS, TRIP, AsksAPerson, Case, FrameworkChecks

WEATHER = [("get_weather", PARIS)]


class TestLlamaIndex(FrameworkChecks, AsksAPerson):
    ENVIRONMENT, PROGRAM = "litellm", "with_llama_index.py"
    ASKING = ("waiting",)
    CASES: ClassVar = {
        "function": Case([WEATHER]),
        "parallel": Case(
            [[*WEATHER, ("get_tide", PARIS), ("plan", {"trip": TRIP}), ("twice_marked", PARIS)]],
            prints="Forecast NoneType",
        ),
        "raising": Case([[("broken", PARIS)]], failed=("broken",), prints="NoStation none in Paris"),
        "ending": Case([WEATHER], tells_model=False, prints="('Sunny in Paris'"),
        "partly_given": Case([[("look_up", PARIS)]]),
        "tool_class": Case([[("book", {"input": "Paris"})]], failed=("book",), prints="Paris is full"),
        "index": Case(
            [[("notes", {"input": "case:inner"})], [("passages", {"input": "Paris"})]],
            inner={"inner": ["It is sunny."]},
            prints="Response NoneType It is sunny.",
        ),
        "in_text": Case(
            [
                'Thought: I will look.\nAction: get_weather\nAction Input: {"city": "Paris"}',
                "Thought: So.\nAnswer: Done",
            ],
            logged=WEATHER,
            has_ids=False,
        ),
        "state": Case(
            [[("note", {"text": "one", "wait_s": 0.2}), ("note", {"text": "two", "wait_s": 0})]],
            prints="'two undeclared'], [2, 'two', {'notes': ['one', 'two']}]",
        ),
        "handoff": Case(
            [[("handoff", {"to_agent": "second", "reason": "r"})], WEATHER], logged=WEATHER, prints="second"
        ),
        "without_an_agent": Case([WEATHER], tells_model=False, prints="Sunny in Paris"),
        "waiting": Case([[("book", PARIS)]], prints="Heard"),
    }
