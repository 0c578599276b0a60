"""Coverage models, and the search that closes them."""

from xml.etree import ElementTree

import pytest

from support import FIXTURES, IMPORTS, RESEARCH, cli, cli_json, script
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


def directed(store, target, **options):
    options = {"scenarios": 60, "until_closed": True} | options
    return engine.run_campaign(store, target, coverage_directed=True, **options).agents[0]


@pytest.mark.parametrize(
    ("target", "agent", "runs_max"),
    [
        (RESEARCH, "pipeline", 8),
        (FIXTURES / "campaigns/fallbacks.py", "checkout", 20),
        (FIXTURES / "campaigns/opaque.py", "desk", 60),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_directed_search_closes_a_model_with_no_hints(target, agent, runs_max, store):
    report = directed(store, target, agents=[agent], campaign="c")
    assert report.closed_after == report.runs == len(store.select()) <= runs_max
    assert cli_json("coverage", "--spec", target)["bins"] == report.coverage.bins


def test_it_learns_from_other_campaigns_and_takes_no_credit_for_them(store):
    target = FIXTURES / "campaigns/fallbacks.py"
    first = directed(store, target, campaign="first")
    second = directed(store, target, learn_from=["first"], seed=5)
    assert 1 < second.closed_after < first.closed_after


def test_it_says_what_looks_unreachable_and_keeps_to_constraints(store):
    more = """
MODEL["terminal_reason"].append("error")
SPACE["constraints"] = [lambda scenario: not scenario.mocks[1].faults or scenario.mocks[1].faults[0].kind != "garbage"]
"""
    script(RESEARCH.read_text() + more)
    report = directed(store, "agent.py", agents=["pipeline"], scenarios=10)
    assert (
        report.unreachable
        == report.coverage.holes
        == {"fault_by_tool": ["fetch:garbage"], "terminal_reason": ["error"]}
    )


def test_a_hint_finds_a_needle_and_a_function_of_seeds_can_be_directed(store):
    needle = """
from tracestore.engine import Coverpoint
make_scenario = lambda seed: {"task": seed % 300}
AGENTS = {"a": lambda task, env, budget: task == 123}
MODEL = [Coverpoint("found", lambda trace: trace.output, [True], project=lambda s: ["True"] * (s.task == 123))]
"""
    script(needle)
    assert directed(store, "agent.py").closed_after == 1


def test_the_curve(store):
    found = cli_json("curve", RESEARCH, "--agent", "pipeline", "--seeds", 3, "--scenarios", 12, "--out", "a b/c.svg")
    assert found["directed"]["median_to_close"] <= 8 and found["random"]["median_to_close"] is None
    [hits, *_], [name, *_] = found["random"]["hits"], found["random"]["campaigns"]
    assert hits[-1] == cli_json("coverage", "--spec", RESEARCH, "--campaign", name)["hit"]
    assert len(ElementTree.parse("a b/c.svg").findall("{*}polygon")) == 2
