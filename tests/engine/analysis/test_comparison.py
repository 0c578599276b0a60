"""Two campaigns compared: the statistics, the pairing, and what is reported."""

import json
import random
import re
from collections import defaultdict
from itertools import product
from math import comb, prod
from pathlib import Path
from xml.etree import ElementTree

import pytest

import tracestore
from support import cli, python
from tracestore import InputError, engine
from tracestore.cli.reports.comparison import comparison_comment, junit_cases
from tracestore.engine.analysis.comparison.decision import decide
from tracestore.engine.support.statistics import PassCount


def pair(base, candidate, runs):
    return PassCount(base, runs), PassCount(candidate, runs)


@pytest.mark.parametrize(
    "margins",
    [
        [(3, 3, 3), (3, 3, 3), (3, 3, 2), (3, 3, 5)],
        [(10, 10, 9), (5, 5, 5), (4, 7, 4)],
        [(1, 1, 1)] * 6 + [(8, 8, 4)],
        [(30, 30, 20), (2, 9, 6)],
    ],
)
def test_p_is_exactly_the_chance_of_so_small_a_p(margins):
    """Over every way to share out each scenario's passes, given as baseline runs, candidate runs and passes."""
    ways = [
        [
            ((PassCount(k, a), PassCount(passes - k, b)), comb(a, k) * comb(b, passes - k) / comb(a + b, passes))
            for k in range(max(0, passes - b), min(a, passes) + 1)
        ]
        for a, b, passes in margins
    ]
    chances, alarms = defaultdict(float), 0
    for way in product(*ways):
        found, chance = decide([counts for counts, _ in way]), prod(chance for _, chance in way)
        chances[round(found.p, 11)] += chance
        alarms += chance * found.regression
        assert found.regression or not found.regressed
    assert 0 < alarms <= 0.05
    for p in chances:
        assert sum(chance for other, chance in chances.items() if other <= p) == pytest.approx(p, abs=1e-9)


def share_found(rates, runs, trials):
    rng = random.Random(0)

    def draw(rate):
        return PassCount(sum(rng.random() < rate for _ in range(runs)), runs)

    return sum(decide([(draw(a), draw(b)) for a, b in rates]).regression for _ in range(trials)) / trials


@pytest.mark.parametrize(("scenarios", "runs"), [(1, 3), (1, 30), (20, 1), (20, 3)])
def test_equally_flaky_agents_rarely_alarm(scenarios, runs):
    assert share_found([(0.7, 0.7)] * scenarios, runs, 500) <= 0.06


def test_a_drop_from_90_to_50_is_found_at_30_runs():
    assert share_found([(0.9, 0.5)], 30, 2000) >= 0.85


def test_a_break_is_found_from_three_runs_and_is_no_pass_before():
    for runs in (1, 2, 3, 5):
        found = decide([pair(runs, 0, runs), *[pair(runs, runs, runs)] * 20, pair(0, 0, runs)])
        assert (found.regressed, found.undecided) == (([0], []) if runs >= 3 else ([], [0]))
        assert (found.regression, found.runs_needed) == (runs >= 3, 3)
    assert [decide([pair(1, 0, 1)] * broken).regression for broken in (4, 5)] == [False, True]


def test_gains_do_not_hide_a_break():
    assert decide([pair(10, 0, 10), *[pair(2, 9, 10)] * 20]).regressed == [0]
    assert decide([pair(1, 0, 1), pair(0, 1, 1)]).undecided == [0]


@pytest.mark.parametrize("rivals", [3, 20, 200])
def test_the_runs_asked_for_are_enough(rivals):
    few = decide([pair(2, 0, 2), *[pair(1, 1, 2)] * rivals])
    assert not few.regression and not few.undecided
    runs = few.runs_needed
    assert decide([pair(runs, 0, runs), *[pair(runs // 2, runs - runs // 2, runs)] * rivals]).regressed == [0]


def record(store, campaign, results, agent=None):
    """Each scenario's results are letters: it passes, it fails, or it is aborted."""
    for scenario, letters in results.items():
        for letter in letters:
            try:
                with store.run(agent, campaign=campaign, scenario_id=scenario) as run:
                    tracestore.tool(lambda id: "found", name="look_up")(letter)
                    if letter == "a":
                        raise KeyboardInterrupt
                    run.model_call("m", "hi", "ok", input_tokens=10 if letter == "p" else 30)
                    run.score("success", letter == "p")
            except KeyboardInterrupt:
                pass


def changes(report):
    return [(one.name, one.change) for one in report.scenarios]


def test_a_regression_comes_with_its_divergence_and_noise_does_not_fail(store):
    record(store, "a", {"steady": "pp", "noisy": "pppf", "broken": "p" * 6, "fixed": "f" * 6, "retired": "f"})
    record(store, "b", {"steady": "p", "noisy": "ppff", "broken": "f" * 6, "fixed": "p" * 6, "added": "f"})
    report = engine.compare(store, "a", "b")
    assert changes(report) == [
        ("broken", "regressed"), ("noisy", "worse"), ("retired", "missing"), ("added", "new"), ("fixed", "improved"),
        ("steady", "same"),
    ]  # fmt: skip
    assert report.regression and not report.unknown
    assert [one.name for one in report.scenarios if one.fails] == ["broken"]
    assert "Not compared: 1 new scenario with failed runs." in comparison_comment(report)
    found = report.scenarios[0].diff
    assert (store.trace(found.a).campaign, store.trace(found.b).campaign) == ("a", "b")
    assert found.first_action.cause == "arguments"
    tokens = report.measures["input_tokens"]
    assert (tokens.base, tokens.candidate, tokens.higher, tokens.lower) == (16.25, 17.5, 2, 1)
    assert "cost" not in report.measures


@pytest.mark.slow
def test_strict_fails_only_a_worse_verdict(store):
    record(store, "a", {"one": "pppp", "two": "pppf"})
    record(store, "b", {"one": "pppf", "two": "ppff"})
    assert engine.compare(store, "a", "b").ok
    strict = engine.compare(store, "a", "b", strict=True)
    assert strict.regression and [one.name for one in strict.scenarios if one.fails] == ["one"]
    assert "1 scenario got a worse verdict" in cli("compare", "a", "b", "--strict", status=1).stdout


def test_campaigns_with_nothing_in_common_are_no_pass(store):
    record(store, "a", {"one": "p"})
    record(store, "b", {"two": "p"})
    printed = cli("compare", "a", "b", "--junit", "out.xml", status=3).stdout
    assert "This is not a pass" in printed and "Nothing pairs" in printed
    assert ElementTree.parse("out.xml").findall(".//error")


@pytest.mark.slow
def test_what_may_hide_a_regression_is_no_pass(store):
    cases = [
        ("ppp", "", "did not run it"),
        ("ppp", "aaa", "candidate could not be judged"),
        ("ppp", "ppa", "candidate could not be judged"),
        ("ppf", "faa", "2 of the candidate's runs"),
        ("aaa", "fff", "baseline could not be judged"),
        ("p", "f", "too few runs"),
    ]
    for place, (base, candidate, _) in enumerate(cases):
        record(store, "a", {place: base})
        record(store, "b", {place: candidate})
    report = engine.compare(store, "a", "b")
    assert not report.ok and not report.regression
    reasons = {one["scenario"]: one["reason"] for one in report.unknown}
    assert all(reason in reasons[str(place)] for place, (*_, reason) in enumerate(cases))
    assert [case.problem for case in junit_cases(report)] == ["", *["error"] * len(cases)]


@pytest.mark.slow
def test_agents_are_chosen_and_nothing_pairing_is_no_pass(store):
    record(store, "both", {"s": "ppp"}, "v1")
    record(store, "both", {"s": "fff"}, "v2")
    record(store, "other", {"t": "f", None: "p"})
    with pytest.raises(InputError, match="--agent: v1, v2"):
        engine.compare(store, "both", "both")
    assert engine.compare(store, "both", "both", base_agent="v1", agent="v2").regression
    assert engine.compare(store, "both", "both", base_agent="v2", agent="v1").improvement
    assert engine.compare(store, "both", "both", agent="v2").ok
    for base, agent, reason in (
        ("other", "v1", "no scenario in common"),
        ("bth", "v1", "The store has: both, other"),
        ("other", "v3", "has no agent v3"),
    ):
        report = engine.compare(store, base, "both", agent=agent)
        assert not report.ok and reason in report.unpaired_reason
    assert report.base.unnamed == 1


def suite(fact, *names):
    costs = {"cheap": "low", "dear": "critical"}
    return [{"name": one, "prompt": f"{one}?", "target_facts": [fact], "failure_cost": costs[one]} for one in names]


def run(store, campaign, scenarios, says):
    return engine.run_scenarios(store, scenarios, engine.Stub([{"say": says}]), campaign=campaign, repeats=3)


@pytest.mark.slow
def test_both_sides_are_held_to_one_ruler(store):
    assert run(store, "a", suite("red", "cheap", "dear"), "red").ok
    assert run(store, "b", suite("blue", "cheap", "dear"), "blue").ok
    own = engine.compare(store, "a", "b")
    assert own.ok and own.improvement and all(one.expectations_changed for one in own.scenarios)
    old = engine.compare(store, "a", "b", suite=suite("red", "cheap", "dear"))
    assert old.regression and not any(one.expectations_changed for one in old.scenarios)
    assert [(one.name, one.risk) for one in old.scenarios] == [("dear", 64), ("cheap", 1)]
    assert [case.problem for case in junit_cases(old)] == ["failure"] * 3
    fewer = engine.compare(store, "a", "b", suite=suite("red", "cheap"))
    assert (changes(fewer), fewer.base.left_out) == ([("cheap", "regressed")], 3)


@pytest.mark.slow
def test_summary_and_diff_take_a_scored_run_s_verdict_and_a_label_outranks_it(store):
    run(store, "a", suite("red", "cheap"), "red")
    run(store, "b", suite("red", "cheap"), "blue")
    run(store, "c", [{"name": "judged", "prompt": "Well?", "rubric": "It is kind."}], "no")
    summary, failing = engine.summarize(store), store.select(campaign="b")
    assert (summary.successes, summary.failures, summary.unknown) == (3, 3, 3)
    assert engine.nearest_passing(store, store.trace(failing[0])).campaign == "a"
    store.label(failing[0], True)
    assert engine.summarize(store).success_basis == {"expectations": 5, "label": 1}
    assert engine.compare(store, "a", "b").scenarios[0].candidate.passed == 1


def test_summary_of_other_runs_leaves_pydantic_alone(store):
    with store.run():
        pass
    code = "import sys, tracestore.engine; tracestore.engine.summarize(tracestore.open()); print(*sys.modules)"
    assert "pydantic" not in python(code).split()


def test_recorded_text_is_only_ever_code_in_markdown(store):
    name = "`` @evil | <img src=evil>\n# evil ```"
    record(store, "@evil", {name: "ppp", f"{name}2": "p"}, name)
    record(store, "b", {name: "fff"}, name)
    text = comparison_comment(engine.compare(store, "@evil", "b"))
    prose = re.sub(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", re.sub(r"(?ms)^(```+)text\n.*?^\1$", "", text))
    assert "evil" in text and "evil" not in prose
    assert {line.count("|") for line in text.splitlines() if line.startswith("|")} == {7}


@pytest.mark.slow
def test_the_command_reads_a_baseline_from_an_archive(store):
    with tracestore.open("elsewhere") as other:
        record(other, "ci", {"s": "ppp"})
        engine.archive(other, "main.zip")
    record(store, "ci", {"s": "fff"})
    words = ["compare", "ci", "ci", "--base-store", "main.zip"]
    found = json.loads(cli(*words, "--json", "--junit", "out.xml", "--markdown", "out.md", status=1).stdout)
    assert found["regression"] and found["p"] == pytest.approx(0.05)
    assert found["scenarios"][0]["divergence"]["first_action"]["cause"] == "arguments"
    assert ElementTree.parse("out.xml").find("testsuite").get("failures") == "2"
    assert Path("out.md").read_text().startswith("### Regression")
    assert "4 runs of each scenario" in cli(*words, "--alpha", "0.02", status=3).stdout


@pytest.mark.slow
def test_a_drop_within_noise_is_called_one_with_all_that_failed_and_the_runs_that_would_tell(store):
    scenario = {"name": "keep", "prompt": "Cancel 6.", "tools": [{"name": "cancel", "result": "done"}]}
    scenarios = [scenario | {"target_text": ["shipped"], "forbidden_calls": ["cancel"]}]
    cancels = iter([False] * 7 + [True] * 3)
    for campaign in "ab":
        runtime = lambda task, env: env.call("cancel") if next(cancels) else "It has shipped."  # noqa: E731
        engine.run_scenarios(store, scenarios, runtime=runtime, repeats=5, campaign=campaign)
    said = " ".join(cli("compare", "a", "b").stdout.split())
    assert "Possibly worse: 1 of 1 scenario got worse" in said and "No regression" not in said
    assert re.search(r"Why it fails: .*shipped.* also: \S* ?.{0,40}cancel", said) and "about 10 runs" in said
    assert decide([pair(10, 4, 10)]).regression
