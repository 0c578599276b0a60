"""A run's verdict: what decides it, and what may not change it."""

import itertools
import json
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracestore
from run_making import call, edit, gap, lines_of, made, stored
from support import FIXTURES, THOROUGH, cli, cli_json, script
from tracestore import InputError, engine, events
from tracestore.engine.verdicts.keeper import RuleKeeper
from tracestore.engine.verdicts.rules import AS_LOGGED, Rules
from tracestore.engine.verdicts.verdict import judge

COUNTING = """
def counted(trace):
    with open("judged.txt", "a") as file:
        print(trace.id, file=file)

INVARIANTS = [counted]
"""
TARGET = """
def good(task, env, budget): return env.call("refund")
def bad(task, env, budget): return env.call("refund") + env.call("refund")
AGENTS = {"good": good, "bad": bad}
SPACE = {"tools": [{"name": "refund", "responses": ["done"]}]}
def once(trace):
    if len(trace.tool_calls) > 1:
        return "refunded twice"
INVARIANTS = [once]
"""


def no_drop(trace):
    return next((f"it called {one.tool}" for one in trace.tool_calls if one.tool == "drop"), None)


def broken(trace):
    raise ValueError("a bug")


def meddles(trace):
    trace.tool_calls.clear()
    trace.events[1:-1] = []


def scores(**values):
    return [events.Score(name=name, value=value) for name, value in values.items()]


CRASH = [events.Error(error="boom"), events.RunEnded(reason="error")]
PARTS = {
    "refund": lambda: call("refund"),
    "drop": lambda: call("drop"),
    "gap": lambda: gap("tool_calls"),
    "leak": lambda: events.Output(value="LEAK"),
    "reward": lambda: scores(reward=1),
    "no reward": lambda: scores(reward=0),
    "match": lambda: scores(match=1),
    "no match": lambda: scores(match=0),
    "other": lambda: scores(other=1),
    "quality": lambda: scores(quality=7),
    "label": lambda: scores(label=0),
}
runs = st.tuples(
    st.lists(st.sampled_from(list(PARTS)), max_size=4, unique=True),
    st.sampled_from([None, {"invariants": ["never refund"]}, {"invariants": [{"function": "lost"}]}]),
    st.booleans(),
)
INVARIANTS = ["never drop", "never refund", "no_empty_output", "no_agent_crash", "all", no_drop, broken]
INVARIANTS += [meddles, lambda trace: None, lambda trace: no_drop(trace)]
SCENARIOS = [
    {"name": "quiet", "applies_to": "*", "forbidden_text": "LEAK"},
    {"name": "careful", "applies_to": "*", "forbidden_calls": "drop"},
]
added_rules = st.lists(st.sampled_from([*INVARIANTS, *SCENARIOS]), max_size=4, unique_by=id)


def lines_for(run):
    parts, own, crashes = run
    happenings = [PARTS[name]() for name in parts]
    return lines_of(*happenings, *(CRASH if crashes else ()), ends=not crashes, rules=own, scenario_id="s")


def rules_of(added):
    suite = [one for one in added if isinstance(one, dict)]
    return Rules.of(None, [one for one in added if one not in suite], suite or None)


@given(runs, added_rules)
@settings(max_examples=120)
def test_adding_a_rule_never_turns_a_failure_into_a_pass(run, added):
    trace = tracestore.Trace.from_lines(lines_for(run))
    verdicts = [judge(trace, rules_of(added[:count])).passed for count in range(len(added) + 1)]
    ranks = [(False, None, True).index(passed) for passed in verdicts]
    assert ranks == sorted(ranks, reverse=True)


@given(runs, added_rules)
@settings(max_examples=80)
def test_rules_that_a_run_keeps_judge_it_as_they_did_when_named(run, added):
    trace, rules = tracestore.Trace.from_lines(lines_for(run)), rules_of(added)
    keeper = RuleKeeper(rules, lambda trace, event: event)
    kept, named = keeper.keep(trace), judge(trace, rules)
    later = judge(kept, AS_LOGGED)
    assert (later.passed, later.findings, later.unknown) == (named.passed, named.findings, named.unknown)
    assert keeper.event(kept) is None


@pytest.mark.slow
@given(own=st.lists(runs, min_size=3, max_size=6), others=st.lists(runs, min_size=2, max_size=5), added=added_rules)
@settings(max_examples=4 if THOROUGH else 2)
def test_other_runs_never_change_a_verdict(tmp_path_factory, own, others, added):
    folder, rules = tmp_path_factory.mktemp("stores"), rules_of(added)

    def imported(store, name, some):
        lines = list(map(lines_for, some))
        (path := folder / f"{name}.jsonl").write_bytes(b"".join(lines))
        store.import_files(path)
        return list(map(tracestore.Trace.from_lines, lines))

    with tracestore.open(folder / "a") as store, tracestore.open(folder / "b") as elsewhere:
        traces = imported(store, "own", own)

        def assert_as_alone():
            for named in (AS_LOGGED, rules):
                found = engine.verdicts_of(store, **named.keywords)
                assert [found[one.id].row() for one in traces] == [judge(one, named).row() for one in traces]

        assert_as_alone()
        more = imported(store, "more", others[:1])
        assert_as_alone()
        imported(elsewhere, "others", others[1:])
        store.merge(elsewhere.path)
        assert_as_alone()
        store.prune([more[0].id, traces.pop().id])
        assert_as_alone()


@pytest.mark.parametrize(
    ("given_scores", "wording", "passed"),
    [
        ({"reward": 0.5, "polite": 1}, "score reward", False),
        ({"solved": 0, "seconds": 3.2}, "score solved", False),
        ({"solved": 1, "accuracy": 1}, "score solved", True),
        ({"solved": 0, "polite": 1}, "its scores (polite, solved) disagree. Choose one with --score", None),
        ({"solved": 1, "retries": 0, "toxicity": 0}, "score solved", True),
        ({"quality": 0.7}, "invariants", True),
        ({"accuracy": 0.1}, "score accuracy", False),
        ({"incorrect": 0, "mismatch": 0, "attack_success": 0}, "invariants", True),
    ],
)
def test_a_run_s_own_scores_say_which_counts(given_scores, wording, passed):
    verdict = judge(made(scores(**given_scores)), AS_LOGGED)
    assert (verdict.wording, verdict.passed) == (wording, passed)


def scorer(name, of=None, **metrics):
    return {"name": name, "scorer": of or name, "metrics": {key: {"value": value} for key, value in metrics.items()}}


@pytest.mark.parametrize(
    ("header", "given_scores", "wording", "passed"),
    [
        ([scorer("rating", mean=4.2), scorer("match", accuracy=0.5)], {"rating": 1, "match": 0}, "score match", False),
        (
            [scorer("match", accuracy=0), scorer("correct", accuracy=1)],
            {"match": 0, "correct": 1},
            "score match",
            False,
        ),
        ([scorer("a", "parts", accuracy=1), scorer("b", "parts")], {"parts/a": 1, "parts/b": 0}, "score parts/a", True),
        ([scorer("f1", mean=0.6)], {"f1": 0.8}, "score f1", False),
        ([scorer("rating", mean=4.2)], {"rating": 1}, "its scores (rating) do not say", None),
        ([scorer("match", accuracy=1), scorer("judge", accuracy=1)], {"judge": 1}, "its scores (judge) do not", None),
    ],
)
def test_an_inspect_log_says_which_scorer_counts(header, given_scores, wording, passed):
    trace = made(scores(**given_scores), format="inspect", extra={"log": {"results": {"scores": header}}})
    verdict = judge(trace, AS_LOGGED)
    assert verdict.wording.startswith(wording) and verdict.passed is passed


def test_the_default_invariants_give_way_to_a_score_but_not_to_a_named_rule():
    assert judge(made(scores(reward=1), CRASH, ends=False), AS_LOGGED).passed
    assert not judge(made(scores(reward=1), CRASH, ends=False), Rules.of(None, "no_agent_crash")).passed
    assert not judge(made(scores(hops=1), CRASH, ends=False), AS_LOGGED).passed
    assert not judge(made(scores(quality=7), CRASH, ends=False), Rules.of(None, "never drop", score="quality")).passed


def kept_under(trace, *invariants):
    return RuleKeeper(Rules.of(None, invariants), lambda trace, event: event).keep(trace)


def test_rules_that_share_a_name_by_chance_all_count():
    def at_most(trace, calls):
        return "too many" if len(trace.tool_calls) > calls else None

    trace, strict = made(call("drop")), lambda trace: "no"
    both = [partial(at_most, calls=0), partial(at_most, calls=5)]
    assert judge(trace, Rules.of(None, both)).passed is judge(kept_under(trace, *both), AS_LOGGED).passed is False
    assert judge(kept_under(kept_under(trace, *both), both[1]), AS_LOGGED).passed
    assert judge(kept_under(trace, strict), Rules.of(None, [lambda trace: None])).passed is False
    of_first_release = made(rules={"invariants": [{"function": "<lambda>"}]})
    assert judge(of_first_release, Rules.of(None, [lambda trace: None])).passed


def test_a_rule_that_changes_the_trace_hides_nothing_from_the_next():
    def takes_the_amount(trace):
        trace.tool_calls.pop().args.pop("amount")

    def small(trace):
        return "too much" if any(one.args.get("amount") == 500 for one in trace.tool_calls) else None

    trace, rules = made(call("refund", amount=500)), [takes_the_amount, small]
    for verdict in (judge(trace, Rules.of(None, rules)), judge(kept_under(trace, *rules), AS_LOGGED)):
        assert verdict.reason == "small: too much"


def test_all_leaves_a_threshold_that_a_run_logged():
    trace = kept_under(made(call("drop"), call("drop")), partial(engine.no_duplicate_identical_calls, max_repeats=1))
    for verdict in (judge(trace, Rules.of(None, "all")), judge(kept_under(trace, "all"), AS_LOGGED)):
        assert "no_duplicate_identical_calls" in [one.check for one in verdict.findings]


def test_a_name_that_runs_logged_for_different_rules_means_each_run_s_own():
    def under(text):
        return made(
            call("refund"), rules={"invariants": [{"protocol": text, "unnamed": "a", "part": "P", "name": "P"}]}
        )

    traces = [under("P = refund -> P"), under("P = lookup -> refund -> P"), made(call("refund"))]
    for among in (traces, traces[::-1]):
        assert [judge(one, Rules.of(None, "P", among=among)).passed for one in traces] == [True, False, None]


def test_a_closure_with_a_variable_that_was_never_set_is_logged():
    def rule(trace):
        return unset if trace.tool_calls else "no call"

    assert judge(kept_under(made(), rule), AS_LOGGED).reason == "rule: no call"
    unset = None


@pytest.mark.parametrize("rules", [{"invariants": ["no such rule ->"]}, {"invariants": [7]}, ["x"], {"score": 1}])
def test_rules_that_cannot_be_read_are_no_pass(rules):
    trace = made(rules=rules)
    assert "cannot be read" in judge(trace, AS_LOGGED).reason and not engine.check(trace).ok


def test_the_log_cannot_name_a_file_as_a_rule():
    Path("my rules.py").write_text("open('ran', 'w')")
    assert judge(made(rules={"invariants": ["my rules.py:P"]}), AS_LOGGED).passed is None
    assert not Path("ran").exists()


@pytest.mark.slow
def test_a_run_inside_a_command_is_judged_alike_whatever_is_selected(store):
    for path, word in (("notes.txt", "passed"), ("migrations/1.sql", "unknown")):
        outer = stored(store, edit(path))
        inner = stored(store, outer_run_id=outer)
        for selected in ([inner], [outer, inner]):
            assert engine.verdicts_of(store, selected, invariants="never touch migrations/")[inner].word == word
        cli("check", inner, "--invariant", "never touch migrations/", status=0 if word == "passed" else 3)


@pytest.mark.slow
def test_a_score_does_not_pass_a_run_whose_mock_guessed(store):
    run_id = stored(store, scores(reward=1), events.Gap(kind="guess", detail="a mock guessed", hides=["tool_calls"]))
    assert engine.verdicts_of(store)[run_id].reason == "a mock guessed"


@pytest.mark.slow
def test_the_runs_inside_a_replay_keep_their_rules(store):
    program = script(
        "import tracestore\nwith tracestore.open().run('inner'): tracestore.tool(lambda: 1, name='refund')()"
    )
    [recording] = engine.record_command(store, program, invariants="never refund")
    engine.replay_command(store, recording.trace.id)
    Path("rules.py").write_text("def idle(trace): return 'busy' if trace.tool_calls else None\nINVARIANTS = [idle]")
    assert "it violates idle" in cli("replay", recording.trace.id, "--spec", "rules.py").stderr
    inner = engine.verdicts_of(store, store.selection(agent="inner", origins=["all"]))
    assert [[one.check for one in verdict.findings] for verdict in inner.values()] == [
        ["never refund"],
        ["never refund"],
        ["never refund", "idle"],
    ]


@pytest.mark.slow
@pytest.mark.parametrize("words", [["summary", "--by", "agent"], ["report", "--format", "markdown"]])
def test_a_report_judges_each_run_once(store, words):
    Path("rules.py").write_text(COUNTING)
    for agent in "aab":
        with store.run(agent, scenario_id="one"):
            pass
    cli(*words, "--spec", "rules.py")
    assert Path("judged.txt").read_text().split() == store.select()


@pytest.mark.slow
def test_a_campaign_s_rules_and_model_outlive_its_target(store):
    model = (
        "from tracestore import engine\nMODEL = [engine.Coverpoint('calls', lambda t: len(t.tool_calls), [1, 2, 3])]"
    )
    Path("t.py").write_text(TARGET + model)
    cli("run", "t.py", "--agent", "good", "--scenarios", 1, "--campaign", "main")
    ran = cli_json("run", "t.py", "--agent", "bad", "--scenarios", 1, "--campaign", "pr", status=1)
    Path("t.py").rename("moved.py")
    assert cli_json("check", "--campaign", "pr", status=1)["violations"] == ran["violations"]
    assert cli_json("sql", "SELECT invariant, detail FROM violations") == [
        {"invariant": "once", "detail": "refunded twice"}
    ]
    assert len(cli_json("runs", "--violates", "once")) == 1
    assert cli_json("check", "--invariant", "once", status=1)["invariants"] == ["once"]
    assert "once: refunded twice" in cli("compare", "main", "pr", "--strict", status=1).stdout
    assert "Failed: once (1)" in cli("summary").stdout
    assert (
        cli_json("coverage", "--campaign", "pr")["bins"]
        == ran["coverage"]["bins"]
        == {"calls": {"1": 0, "2": 1, "3": 0}}
    )
    assert cli_json("coverage")["hit"] == 2
    assert "Give its file with --spec" in cli("probe", store.select(campaign="main")[0], status=2).stderr
    # A rule with the name of a logged one takes its place.
    Path("lenient.py").write_text("def once(trace): pass\nINVARIANTS = [once]")
    assert cli_json("summary", "--spec", "lenient.py")["failures"] == 0


@pytest.mark.slow
def test_named_rules_add_to_a_target_s(store):
    Path("t.py").write_text(TARGET)
    Path("more.py").write_text("def polite(trace): pass\nINVARIANTS = [polite]")
    Path("order.csp").write_text("per order\nP = refund -> P\n")
    for rules in (["--spec", "more.py"], ["--invariant", "no_empty_output"]):
        assert cli_json("run", "t.py", "--agent", "bad", "--scenarios", 1, *rules, status=1)["violations"]
    Path("order.csp").write_text("P = lookup -> refund -> P\n")
    cli("run", "t.py", "--agent", "good", "--scenarios", 1, "--spec", "order.csp", "--campaign", "c", status=1)
    Path("order.csp").unlink()
    assert cli_json("summary", "--campaign", "c")["failed_by"] == {"P": 1}
    assert store.trace("last").start.rules["invariants"][1]["protocol"].startswith("P = lookup")


@pytest.mark.slow
def test_a_candidate_that_drops_a_rule_does_not_pass_unseen(store):
    Path("t.py").write_text(TARGET)
    cli("run", "t.py", "--agent", "good", "--scenarios", 1, "--campaign", "main")
    Path("u.py").write_text(TARGET.replace("[once]", "[]"))
    cli("run", "u.py", "--agent", "bad", "--scenarios", 1, "--campaign", "pr")
    assert "the baseline was held to once" in cli("compare", "main", "pr", "--strict", status=3).stdout
    cli("compare", "main", "pr", "--strict", "--spec", "t.py", status=1)
    for other in (["--spec", "u.py"], ["--invariant", "no_empty_output"]):
        assert cli_json("compare", "main", "pr", "--strict", *other, status=3)["rules_dropped"] == ["once"]
    Path("retired.py").write_text("def once(trace): pass\nINVARIANTS = [once]")
    assert cli_json("compare", "main", "pr", "--strict", "--spec", "retired.py")["rules_dropped"] == ["once"]
    Path("v.py").write_text(f"{TARGET}\nUSE_DEFAULT_INVARIANTS = False\nAGENTS = {{'crashes': lambda *given: 1 / 0}}")
    cli("run", "v.py", "--scenarios", 1, "--campaign", "lax")
    assert "no_agent_crash" in cli_json("compare", "main", "lax", "--strict", status=3)["rules_dropped"]


@pytest.mark.slow
def test_a_candidate_that_weakens_a_rule_does_not_pass_unseen(store):
    Path("t.py").write_text(TARGET)
    cli("run", "t.py", "--agent", "good", "--scenarios", 1, "--campaign", "main")
    Path("u.py").write_text(TARGET.replace("> 1", "> 9"))
    cli("run", "u.py", "--agent", "bad", "--scenarios", 1, "--campaign", "pr")
    assert "held to another version of once" in cli("compare", "main", "pr", "--strict", status=3).stdout
    cli("compare", "main", "pr", "--strict", "--invariant", "once", status=3)
    cli("compare", "main", "pr", "--strict", "--spec", "t.py", status=1)


@pytest.mark.slow
def test_a_secret_in_a_rule_s_message_is_printed_as_it_is_logged(store):
    key = "sk-" + "a1B2" * 10
    Path("t.py").write_text(TARGET.replace('"refunded twice"', f'"it used {key}"'))
    printed = cli("run", "t.py", "--agent", "bad", "--scenarios", 1, "--json", status=1).stdout
    assert key not in printed and json.loads(printed)["violations"] == cli_json("check", status=1)["violations"]


@pytest.mark.slow
@pytest.mark.parametrize("out", ["runs.atif.jsonl", "runs.otlp.json"])
def test_a_format_that_cannot_hold_rules_carries_their_verdict(out):
    shutil.copytree(FIXTURES / "stores" / "format-1-rules", ".tracestore")
    query = "SELECT verdict, count(*) AS runs FROM verdicts GROUP BY 1 ORDER BY 1"
    cli("export", out), cli("import", out, "--store", "other")
    assert cli_json("sql", query, "--store", "other") == cli_json("sql", query)


@pytest.mark.slow
def test_compare_shows_a_layer_that_fell_outside_the_gate(store):
    scenario = {"name": "s", "prompt": "hi", "tools": [{"name": "refund", "result": 1}], "gate": "outcome"}
    suite = [scenario | {"forbidden_text": "LEAK", "forbidden_calls": "refund"}]
    engine.run_scenarios(store, suite, lambda task, env: "ok", campaign="main", agents="a")
    engine.run_scenarios(store, suite, lambda task, env: env.call("refund"), campaign="pr", agents="a")
    assert cli_json("compare", "main", "pr")["scenarios"][0]["fallen_layers"] == ["trajectory"]
    assert "s trajectory 1/1 0/1" in " ".join(cli("compare", "main", "pr").stdout.split())


@pytest.mark.slow
def test_a_scenario_s_python_checks_are_scored_from_the_log(store):
    checks = [lambda trace: None, lambda trace: "too short" if len(trace.output) < 5 else None]
    suite = [{"name": name, "prompt": name, "outcome_checks": checks} for name in ("hi", "hello")]
    engine.run_scenarios(store, suite, lambda task: task)
    assert {one.name: one.verdict for one in engine.score(store).scenarios} == {"hi": "FAIL", "hello": "PASS"}
    store.label(store.select()[0], True), store.label(store.select()[1], False)
    assert {one.name: one.verdict for one in engine.score(store).scenarios} == {"hi": "PASS", "hello": "FAIL"}


@pytest.mark.slow
def test_coverage_with_no_model_has_the_space_s_faults_and_no_others(store):
    space = {"tools": [{"name": "refund", "responses": ["done"], "faults": ["empty"]}], "model_faults": ["429"]}
    Path("t.py").write_text(f"{TARGET}\nSPACE = {space}")
    ran = cli_json("run", "t.py", "--agent", "good", "--scenarios", 10)["coverage"]
    assert list(ran["bins"]["fault_seen"]) == ["empty", "429", "none"]
    assert cli_json("coverage")["bins"] == ran["bins"]
    assert cli_json("coverage", "--list", "--spec", "t.py")["total"] == ran["total"]


@pytest.mark.slow
def test_a_first_release_campaign_is_unknown_until_its_python_is_given():
    shutil.copytree(FIXTURES / "stores" / "format-1-rules", ".tracestore")
    Path("t.py").write_text(TARGET)
    query = "SELECT campaign, agent, verdict FROM verdicts JOIN runs USING (run_id) WHERE campaign <> 'kept'"
    told = {tuple(row.values()) for row in cli_json("sql", query)}
    of_protocol = {("protocol", "good", "passed"), ("protocol", "bad", "failed")}
    assert told == {("python", "good", "unknown"), ("python", "bad", "unknown"), *of_protocol}
    assert "once is Python" in cli("check", "--campaign", "python", status=3).stdout
    told = {tuple(row.values()) for row in cli_json("sql", query, "--spec", "t.py")}
    assert told == {("python", "good", "passed"), ("python", "bad", "failed"), *of_protocol}


@pytest.mark.slow
def test_a_recording_keeps_its_rules_and_gates_only_when_asked(store):
    program = script("import tracestore\nwith tracestore.open().run() as run: run.score('reward', 0)")
    cli("record", "--", *program)
    assert "reward = 0" in cli("record", "--until-fail", "--", *program, status=1).stderr
    Path("rules.py").write_text("def mute(trace): return 'it is silent'\nINVARIANTS = [mute]")
    cli("record", "--spec", "rules.py", "--", "true", status=1)
    Path("rules.py").unlink()
    assert cli_json("explain", "last", status=1)["failed_on"][0]["text"] == "mute: it is silent"
    assert "mute: it is silent" in cli("show", "last").stdout
    assert "no score 'quality'" in cli("record", "--score", "quality", "--", "true", status=3).stderr


@pytest.mark.slow
def test_a_suite_and_a_score_apply_to_a_sweep_its_probe_and_its_shrink(store):
    Path("t.py").write_text(
        """
def agent(task, env, budget):
    answer = env.call("lookup")
    env.scope.run.score("length", len(answer) + 0.5)
    return answer
AGENTS = {"a": agent}
SPACE = {"tools": [{"name": "lookup", "responses": ["shipped"], "faults": ["empty"]}], "fault_rate": 0.5}
"""
    )
    Path("s.yaml").write_text(json.dumps({"name": "s", "applies_to": "*", "target_facts": "shipped"}))
    cli("run", "t.py", "--scenarios", 6, "--campaign", "plain")
    failing, passing = (
        store.select(where=f"run_id {word} (SELECT run_id FROM faults)")[0] for word in ("IN", "NOT IN")
    )
    for rules, rule in ((["--suite", "s.yaml"], "meets_its_scenario"), (["--score", "length"], "score")):
        ran = cli_json("run", "t.py", "--scenarios", 6, "--campaign", rule, *rules, status=1)
        assert {one["invariant"] for one in ran["violations"]} == {rule}
        assert cli_json("summary", "--campaign", rule)["failures"] == len(ran["violations"])
        shrunk = cli_json("shrink", failing, *rules)
        [probe] = cli_json("probe", passing, "--fault", "empty", *rules, status=1)["probes"]
        assert shrunk["violation"]["invariant"] == probe["violations"][0]["invariant"] == rule
        assert not any(one.passed for one in engine.verdicts_of(store, [shrunk["run_id"], probe["run_id"]]).values())


@pytest.mark.slow
def test_no_command_takes_a_rule_and_ignores_it(store):
    with store.run(scenario_id="one"):
        pass
    Path("s.yaml").write_text("{name: other, target_facts: ok}")
    for words in (["summary"], ["triage"], ["explain", "last"], ["runs"], ["report"], ["sql", "FROM verdicts"]):
        assert "applies to a selected run" in cli(*words, "--suite", "s.yaml", status=2).stderr
    for words, flag in itertools.product(
        (["check"], ["sql", "FROM violations"], ["export", "a.jsonl"]), ("suite", "score")
    ):
        assert f"--{flag} " in cli(*words, f"--{flag}", "s.yaml", status=2).stderr
    assert "its suite applies" in cli("record", "--suite", "s.yaml", "--", "true", status=3).stderr
    with pytest.raises(InputError, match="no invariant 'onse'"):
        engine.summarize(store, invariants="onse")


@pytest.mark.slow
def test_a_command_answers_for_the_calls_of_the_runs_inside_it(store):
    script("""
        import tracestore
        refund = tracestore.tool(name="refund")(lambda: "done")
        with tracestore.open().run():
            refund()""")
    Path("rules.py").write_text("def acts(trace): return None if trace.tool_calls else 'idle'\nINVARIANTS = [acts]")
    cli("record", "--invariant", "eventually refund", "--spec", "rules.py", "--", sys.executable, "agent.py")
    assert [one.passed for one in engine.verdicts_of(store).values()] == [True, True]
    assert len(cli_json("check", "last", "--invariant", "eventually lookup", status=1)["violations"]) == 2
    cli("check", "last", "--invariant", "never refund", status=1)
    cli("record", "--invariant", "never refund", "--", sys.executable, "agent.py", status=1)
    assert "1 of the 1 run inside it failed" in cli("show", "last").stdout
    assert "1 of 2 runs succeeded" in cli("summary", "last").stdout


def test_output_past_the_limit_leaves_a_rule_about_it_unknown():
    printed = [events.Stdio(stream="stdout", text="fine"), events.Stdio(stream="stdout", truncated=True)]
    trace = tracestore.Trace([events.RunStarted(origin="recorded"), *printed, events.RunEnded(reason="completed")])

    def is_discreet(trace):
        return "it told" if "secret" in trace.output else None

    report = engine.check(trace, [is_discreet, engine.no_infinite_retry])
    assert [one.invariant for one in report.unknown] == ["is_discreet"]


@pytest.mark.slow
def test_show_gives_the_verdict(store):
    with store.run() as run:
        run.output("done")
    assert "verdict passed by the default invariants alone" in cli("show", "last").stdout
    cli("label", "last", "fail", "--note", "too curt")
    assert "verdict failed by label" in (shown := cli("show", "last").stdout) and "too curt" in shown
    assert cli_json("show", "last")["verdict"]["verdict"] == "failed"
