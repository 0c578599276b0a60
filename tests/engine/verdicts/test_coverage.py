"""Coverage models, and what they find in runs."""

import pytest

from support import IMPORTS, RESEARCH, cli, cli_json, script
from tracestore import InputError, engine
from tracestore.engine import CoverageModel, Coverpoint, Cross, Transition


def labels(trace):
    return [state.label for state in trace.states]


def test_points_transitions_crosses_and_ignored_bins(store):
    for path in ("abab", "ba", "c"):
        with store.run() as run:
            for label in path:
                run.state(label)
    length = Coverpoint("length", lambda trace: len(trace.states), {"one": 1, "more": lambda n: n > 1})
    model = CoverageModel(
        Coverpoint("label", labels, list("abcd"), ignore=["c"]),
        Transition("flow", labels, ["a -> b", ("b", "a"), "a->a"]),
        Cross("both", "label", length, ignore=["d x one"]),
        {"terminal_reason": ["completed"]},
    )
    found = engine.measure_coverage(store.traces(), model)
    assert found.bins == {
        "label": {"a": 2, "b": 2, "d": 0},
        "flow": {"a->b": 1, "b->a": 2, "a->a": 0},
        "both": {"a x one": 0, "a x more": 2, "b x one": 0, "b x more": 2, "d x more": 0},
        "terminal_reason": {"completed": 3},
    }
    assert (found.hit, found.total, found.holes["flow"]) == (7, 12, ["a->a"])


@pytest.mark.parametrize(
    "parts",
    [
        list,
        lambda: [Coverpoint("a", labels, [])],
        lambda: [Coverpoint("a", labels, "xy")],
        lambda: [Coverpoint("a", labels, ["x"], ignore=["y"])],
        lambda: [Transition("a", labels, ["x-y"])],
        lambda: [Cross("a", "b", "c")],
        lambda: [{"n_tool_calls": ["few"]}],
        lambda: [{"tool_called": ["a"]}, {"tool_called": ["b"]}],
        lambda: [Cross("vast", *[Coverpoint("a", labels, range(1000))] * 4)],
    ],
)
def test_a_wrong_model_is_refused(parts):
    with pytest.raises(InputError):
        CoverageModel(*parts())


@pytest.mark.slow
def test_any_model_applies_to_any_runs(store):
    assert "27 bins in 5 groups" in cli("coverage", "--list", "--spec", RESEARCH, "--store", "nowhere").stdout
    assert cli_json("coverage", status=3)["unknown"]
    cli("import", IMPORTS / "manifold.jsonl")
    [run_id] = store.select()
    assert cli("coverage", "--bin", "terminal_reason:completed").stdout.split() == [run_id]
    cli("coverage", "--bin", "n_tool_calls:9+", status=3), cli("coverage", "--bin", "no:such", status=2)
    assert "hole" in cli("coverage", "--fail-under", 100, status=1).stdout
    script("from tracestore.engine import *\nMODEL = [Coverpoint('bad', lambda t:\n 1 / 0, [1])]", "spec.py")
    assert "ZeroDivisionError at spec.py, line 3" in cli("coverage", "--spec", "spec.py", status=3).stdout
    cli("import", IMPORTS / "chat.jsonl")
    assert [one["group"] for one in cli_json("coverage", status=3)["unknown"]] == ["terminal_reason"]
