"""Every command that takes runs takes every filter, and each filter means the same everywhere."""

import contextlib
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

import in_process
import tracestore
from run_making import stored
from support import COMMAND, THOROUGH, cli, cli_json
from surface import commands
from tracestore import UnknownWarning, engine
from tracestore.events import RunStarted

FILTERS = {
    *("--campaign", "--agent", "--where", "--origin", "--older-than", "--containing"),
    *("--since", "--until", "--project"),
    *("--outcome", "--reason", "--violates", "--bin", "--spec", "--invariant"),
}
RULES = """
from tracestore import Unknown

def no_refund(trace):
    if any(call.tool == "refund" for call in trace.tool_calls):
        return "it refunded"

def knows_the_agent(trace):
    if trace.agent == "b":
        raise Unknown("b is a stranger")
    return "it is a"

INVARIANTS = [no_refund]
"""
SPEC = ["--spec", "rules.py"]


@tracestore.tool
def lookup(order):
    return f"order {order}"


@tracestore.tool
def refund(order):
    return f"refunded {order}"


@pytest.fixture
def ids(store):
    """A good run, one that crashes, one that refunds, and one that refunds and is labelled a pass."""
    Path("rules.py").write_text(RULES)
    Path("doubts.py").write_text(RULES + "INVARIANTS = [knows_the_agent]")
    for order, (campaign, agent) in enumerate([("old", "a"), ("new", "a"), ("new", "b"), ("new", "a")]):
        with contextlib.suppress(RuntimeError), store.run(agent, campaign=campaign, trial=order):
            (lookup if order < 2 else refund)(order)
            if order == 1:
                raise RuntimeError
    store.label("last", True)
    store.close()
    return store.select()


def takes_runs(command):
    return any(one.nargs == -1 and "RUN" in (one.metavar or one.name.upper()) for one in command.params)


def test_every_command_that_takes_runs_takes_every_filter():
    taking = {name: command for name, command in commands() if takes_runs(command)}
    assert taking.keys() == {*READERS, *("coverage", "scenario", "bundle only", "bundle compare", "bundle adapt run")}
    for name, command in taking.items():
        flags = [flag for parameter in command.params for flag in parameter.opts]
        assert FILTERS - set(flags) == set() and len(flags) == len(set(flags)), name


# Each command's first words, and how many runs its JSON shows that it was given.
READERS = {
    "runs": ([], len),
    "search": ([".", "--regex"], lambda found: len({hit["run_id"] for hit in found})),
    "summary": ([], lambda found: found["runs"]),
    "check": ([], lambda found: found["runs"]),
    "triage": ([], lambda found: found["runs"]),
    "score": ([], lambda found: found["unmatched"]),
    "scan": (["--pattern", "refunded"], lambda found: found["runs"]),
    "learn": ([], lambda found: found["runs"]),
    "mocks": (["--force"], lambda found: sum(found["tools"].values())),
    "policy": (["policy.yaml"], lambda found: found["runs"]),
    "export": (["out.jsonl", "--force"], lambda found: found["runs"]),
    "archive": (["out.zip", "--force"], lambda found: found["selected"]),
    "prune": (["--dry-run"], lambda found: found["runs"]),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "places"),
    [
        (["--campaign", "new", "--agent", "a"], [1, 3]),
        (["--containing", "refunded", "--where", "trial < 3"], [2]),
        (["--older-than", "1d"], []),
        (["--outcome", "passed"], [0, 2, 3]),
        (["--outcome", "failed", *SPEC], [1, 2]),
        (["--outcome", "failed", "--invariant", "never refund"], [1, 2]),
        (["--violates", "no_refund", "--violates", "no_agent_crash", *SPEC], [1, 2, 3]),
        (["--bin", "terminal_reason:error"], [1]),
    ],
    ids=lambda value: " ".join(map(str, value)),
)
def test_a_filter_selects_the_same_runs_in_every_command(ids, words, places, request):
    Path("policy.yaml").write_text("autonomy: read")
    expected, status = [ids[place] for place in places], 0 if places else 3
    assert [row["run_id"] for row in cli_json("runs", *words, status=status)] == expected
    assert cli_json("prune", "--dry-run", *words, status=status)["run_ids"] == expected
    coverage = ([], lambda found: len(found["run_ids"]) if "--bin" in words else found["runs"])
    readers = list({**READERS, "coverage": coverage}.items())
    # The commands share their filters' code, so by default they take turns.
    for name, (first, count) in readers if THOROUGH else readers[request.node.callspec.indices["words"] % 3 :: 3]:
        done = in_process.run([COMMAND, name, *first, *words, "--json"], timeout=120, input="")
        assert done.returncode in (0, 1, 3), done.stderr
        assert count(json.loads(done.stdout)) == len(expected), name


def test_python_has_the_same_filters(store, ids):
    assert engine.filter_runs(store, outcome="failed", spec="rules.py").ids() == ids[1:3]
    assert engine.filter_runs(store, reason="IT REFUNDED", spec="rules.py").ids() == [ids[2]]
    assert engine.filter_runs(store, ids[::-1], violates="no_refund", spec="rules.py").ids() == [ids[3], ids[2]]
    assert engine.filter_runs(store, store.selection(agent="a"), bin="terminal_reason:completed").ids() == ids[::3]
    assert engine.filter_runs(store, outcome="unknown", score="reward").ids() == ids[:3:2]
    with pytest.raises(tracestore.InputError, match="no outcome 'good'"):
        engine.filter_runs(store, outcome="good")


def test_a_filter_that_cannot_judge_a_run_says_so(store, ids):
    done = cli("runs", "--violates", "knows_the_agent", "--spec", "doubts.py", "--json", status=3)
    assert len(json.loads(done.stdout)) == 3 and "1 could not be judged" in done.stderr and "stranger" in done.stderr
    with pytest.warns(UnknownWarning):
        engine.filter_runs(store, violates="knows_the_agent", spec="doubts.py")


def test_an_outcome_follows_the_score_that_summary_is_given(ids):
    assert cli_json("summary", "--score", "reward", "--outcome", "passed")["runs"] == 1


@pytest.mark.slow
def test_bad_filters_are_refused_before_anything_is_done(store, ids):
    assert "--violates" in cli("prune", "--invariant", "no_agent_crash", "--agent", "a", status=2).stderr
    assert "no invariant 'nope'" in cli("prune", "--violates", "nope", status=2).stderr
    assert "no bin 'nope'" in cli("prune", "--bin", "nope", status=2).stderr
    assert "is empty" in cli("archive", "out.zip", "--containing", "", status=2).stderr
    assert "Say which runs" in cli("prune", *SPEC, "--origin", "all", status=2).stderr
    assert "is empty" in cli("archive", "out.zip", "--where", "", status=2).stderr
    assert "is empty" in cli("prune", "--outcome", "passed", "--spec", "", status=2).stderr
    assert store.select() == ids and not Path("out.zip").exists()


@pytest.mark.slow
def test_a_rule_that_nothing_uses_is_refused(store, ids):
    for words in (["prune", "--campaign", "new"], ["export", "out.jsonl"], ["mocks"]):
        assert "selects no runs by itself" in cli(*words, *SPEC, status=2).stderr
    assert "--violates" in cli("export", "out.jsonl", "--invariant", "no_agent_crash", status=2).stderr
    assert "--fail-under" in cli("coverage", "--bin", "terminal_reason:error", "--fail-under", 90, status=2).stderr
    assert "reads no runs" in cli("coverage", "--list", "--campaign", "new").stderr
    with pytest.raises(tracestore.InputError, match="only decide an outcome"):
        engine.filter_runs(store, invariants="no_agent_crash")
    assert store.select() == ids and not Path("out.jsonl").exists()
    assert cli_json("export", "out.csv", "--view", "violations", *SPEC, "--invariant", "no_refund")["rows"] == 2


@pytest.mark.slow
def test_prune_does_not_judge_a_run_by_an_older_revision(store, samples):
    log = json.loads((samples / "inspect/popularity.json").read_text())
    log["samples"] = log["samples"][:1]
    [score] = log["samples"][0]["scores"].values()
    for place, value in enumerate("CI"):
        score["value"] = value
        Path(f"{place}.json").write_text(json.dumps(log))
        store.import_files(f"{place}.json")
    [failed] = store.select()
    store.label(failed, False)
    store.close()
    text = store.trace(failed).messages[0].text[:12]
    assert len(store.containing(text)) == 2
    for outcome in ("passed", "unknown"):
        assert cli_json("prune", "--containing", text, "--outcome", outcome, status=3)["runs"] == 0
    assert cli_json("prune", "--containing", text, "--outcome", "failed")["runs"] == 2


@pytest.mark.slow
def test_prune_does_not_take_a_campaigns_failures_for_passes(store):
    target = 'SPACE = {"tools": [{"name": "refund", "responses": ["done"]}], "fault_rate": 0}\n'
    target += 'AGENTS = {"rash": lambda task, env, budget: env.call("refund")}'
    Path("target.py").write_text(RULES + target)
    cli("run", "target.py", "--scenarios", 1, status=1)
    assert cli_json("prune", "--outcome", "passed", status=3)["runs"] == 0
    assert len(store.select()) == 1


@pytest.mark.slow
def test_the_last_run_to_adapt_may_be_of_another_origin(store):
    def bash(command):
        return ""

    with store.run("coder"):
        tracestore.tool(bash)("gzip -V")
    with store.own_run(RunStarted(origin="judge")):
        tracestore.tool(bash)("gzip -V; gzip -h")
    words = ["bundle", "adapt", "run", "last", "--program", "gzip", "--budget", 60]
    assert cli_json(*words, "--out", "usual")["cases"] == 1
    assert cli_json(*words, "--out", "other", "--origin", "judge")["cases"] == 2


@pytest.mark.slow
def test_a_period_and_a_project_narrow_the_runs(store):
    starts = [datetime(2026, 3, 1, 23, 59, tzinfo=UTC), datetime(2026, 3, 2, tzinfo=UTC), datetime.now(UTC)]
    ids = [stored(store, ts=int(start.timestamp() * 1e6)) for start in starts]
    for words, places in {
        "--since 7d": [2],
        "--until 2026-03-01": [0],
        "--since 2026-03-02 --until 7d": [1],
        "--until 2026-03-02T01:00+01:00 --project project": [0],
        "--project /project/ --project other": [0, 1, 2],
    }.items():
        assert [row["run_id"] for row in cli_json("runs", *words.split())] == [ids[place] for place in places], words
    assert not store.selection().of_project("proj")
    assert "as in 7d" in cli("summary", "--since", "last week", status=2).stderr
