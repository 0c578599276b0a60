"""Every combination of label, score, expectation, campaign rule, named rule and gap, given to every reader."""

import csv
import io
import itertools
import json
import re
import shutil
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pytest

import tracestore
from support import THOROUGH, cli, cli_json, script
from tracestore import InputError, Unknown, engine
from tracestore.cli.options.rules import Named
from tracestore.cli.viewer.pages import runs as runs_page
from tracestore.cli.viewer.site import Site

pytestmark = pytest.mark.slow

# A task is the words for what the agent is to do.
AGENT = """
import tracestore
from tracestore.events import Gap
from tracestore.recording import scope

def act(task, run, call):
    words = task.split()
    for tool in {"refund", "drop"}.intersection(words):
        call(tool)
    if "gap" in words:
        run.journal.write(Gap(kind="connection", detail="a connection was not captured", hides=["tool_calls"]))
    for word in {"won", "lost"}.intersection(words):
        run.score("reward", word == "won")
    return "LEAK" if "leak" in words else "fine"

def agent(task, env):
    return act(task, scope.current().run, env.call)
"""
RULE = """
def no_refund(trace):
    if any(call.tool == "refund" for call in trace.tool_calls):
        return "it refunded"

INVARIANTS = [no_refund]
"""
NAMED = ["--invariant", "never drop"]
STATUS = {"passed": 0, "failed": 1, "unknown": 3}


class Case(NamedTuple):
    words: list[str]
    is_expected: bool
    has_rule: bool
    label: bool | None = None
    is_swept: bool = False

    def verdict(self, named):
        """What the manual says, worked out from how the run was made."""
        if self.label is not None:
            return "passed" if self.label else "failed", "label"
        is_scored = "won" in self.words or "lost" in self.words
        if self.is_expected and "leak" in self.words:
            return "failed", "expectations"
        if "lost" in self.words:
            return "failed", "score"
        if (self.has_rule and "refund" in self.words) or (named and "drop" in self.words):
            return "failed", "invariants"
        has_defaults = self.is_swept or not (self.is_expected or is_scored)
        if "gap" in self.words and (self.has_rule or named or has_defaults):
            return "unknown", "invariants"
        return "passed", "expectations" if self.is_expected else "score" if is_scored else "invariants"


def tasks(is_expected, has_rule):
    choices = [("", "won", "lost"), ("", "leak")[: 1 + is_expected], ("", "refund")[: 1 + has_rule]]
    return [" ".join(["do", *filter(None, words)]) for words in itertools.product(*choices, ("", "drop"), ("", "gap"))]


def write_target(name, is_expected, has_rule):
    text = AGENT + RULE * has_rule + f"TASKS = {tasks(is_expected, has_rule)}\nAGENTS = {{'a': agent}}\n"
    if is_expected:
        tools = [{"name": tool, "result": "done"} for tool in ("refund", "drop")]
        text += f"SCENARIOS = [dict(name=task, prompt=task, tools={tools}, forbidden_text='LEAK') for task in TASKS]"
    else:
        mocks = [{"tool": tool, "responses": ["done"]} for tool in ("refund", "drop")]
        text += "AGENTS = {'a': lambda task, env, budget: agent(task, env)}\n"
        text += f"def make_scenario(seed): return {{'task': TASKS[seed], 'mocks': {mocks}}}"
    Path(f"{name}.py").write_text(text)
    size = [] if is_expected else ["--scenarios", len(tasks(is_expected, has_rule))]
    return ["run", f"{name}.py", "--campaign", name, "--repeats", 3, *size]


def make_campaigns(store):
    """Four campaigns of three trials each: one with no label, one labelled as passed and one as failed."""
    cases, commands = {}, {}
    for is_expected, has_rule in itertools.product((False, True), repeat=2):
        name = f"c{is_expected:d}{has_rule:d}"
        commands[name] = write_target(name, is_expected, has_rule)
        report = cli_json(*commands[name], status=1)
        traces = list(store.selection(campaign=name).traces())
        own = {one.id: Case(one.task.split(), is_expected, has_rule, is_swept=not is_expected) for one in traces}
        assert_run_agrees(report, {run_id: case.verdict(False)[0] for run_id, case in own.items()})
        for trace in traces:
            label = (None, True, False)[trace.trial]
            cases[trace.id] = own[trace.id]._replace(label=label)
            if label is not None:
                store.add_to(trace, tracestore.events.Score(name="label", value=float(label)), sync=False)
    return cases, commands


def assert_run_agrees(report, words):
    if "scenarios" in report:
        told = {run["run_id"]: run["verdict"] for one in report["scenarios"] for run in one["runs"]}
        assert told == {
            run_id: {"passed": "PASS", "failed": "FAIL"}.get(one, "INVALID") for run_id, one in words.items()
        }
    else:
        assert {one["run_id"] for one in report["violations"]} == having(words, "failed")
        assert report["agents"][0]["failed"] == len(having(words, "failed"))


def having(words, word):
    return {run_id for run_id, own in words.items() if own == word}


def assert_sets_agree(verdicts, rules, *where):
    """The readers of many runs. `where` names the store."""
    words = {run_id: word for run_id, (word, _) in verdicts.items()}
    counts, flags = Counter(words.values()), [*rules, *where]
    for rows in (cli_json("runs", *flags), cli_json("sql", "FROM verdicts", *flags)):
        assert {row["run_id"]: (row["verdict"], row["basis"]) for row in rows} == verdicts
        assert all((row["reason"] is None) == (row["verdict"] == "passed") for row in rows)
    exported = cli("export", "-", "--format", "csv", "--view", "verdicts", *flags).stdout
    assert {row["run_id"]: row["verdict"] for row in csv.DictReader(io.StringIO(exported))} == words
    listed = cli("runs", "--limit", 999, *flags).stdout
    assert Counter(re.findall(r" (passed|failed|unknown)  ", listed)) == counts

    summary = cli_json("summary", *flags, status=3)
    reported = cli_json("report", *flags)["summary"]
    for one in (summary, reported):
        assert (one["successes"], one["failures"], one["unjudged"]) == tuple(map(counts.get, STATUS))
    headline = f"{counts['passed']} of {counts['passed'] + counts['failed']} runs succeeded"
    assert headline in cli("summary", *flags, status=3).stdout
    assert headline in cli("report", "--format", "markdown", *flags).stdout

    triaged = cli_json("triage", *flags, status=1)
    found = {one["run_id"]: ("failed", one["basis"]) for group in triaged["groups"] for one in group["findings"]}
    assert found == {run_id: verdicts[run_id] for run_id in having(words, "failed")}
    assert {one["run_id"] for one in triaged["unknown"]} == having(words, "unknown")
    for word, status in STATUS.items():
        assert {row["run_id"] for row in cli_json("runs", "--outcome", word, *flags)} == having(words, word)
        text = cli("triage", "--outcome", word, *flags, status=status).stdout
        assert f"{counts[word] * (word == 'failed')} of {counts[word]} runs failed" in text


def assert_campaigns_agree(store, words, rules, *where):
    for name in ("c00", "c01", "c10", "c11"):
        own = Counter(words[run_id] for run_id in store.select(campaign=name))
        compared = cli_json("compare", name, name, *rules, *where, status=3 if own["unknown"] else 0)
        for side in ("base", "candidate"):
            standings = [one[side] for one in compared["scenarios"]]
            passed, judged, invalid = (sum(one[key] for one in standings) for key in ("passed", "judged", "invalid"))
            assert (passed, judged - passed, invalid) == (own["passed"], own["failed"], own["unknown"])


def assert_viewer_agrees(store, words, rules):
    named = Named(invariants=tuple(rules[1:]))
    site = Site(store, named, named.load(store.selection()), is_report=True)
    for word in STATUS:
        rows = runs_page.page(site, {"outcome": word}).data["rows"]
        assert {row["run"]: row["verdict"].word for row in rows} == dict.fromkeys(having(words, word), word)
    assert {trace.id: site.judged(trace)[0].word for trace in store.traces()} == words


def assert_each_agrees(store, cases, rules):
    """The readers of one run. The commands get one run of each verdict and basis, and their functions get more."""
    verdicts, named = {run_id: case.verdict(rules) for run_id, case in cases.items()}, rules[1:]
    kinds = {(case.verdict(rules), case._replace(label=None).verdict(rules)): run_id for run_id, case in cases.items()}
    for run_id in cases if THOROUGH else kinds.values():
        case, (word, basis) = cases[run_id], verdicts[run_id]
        explained = engine.explain(store, run_id, invariants=named)
        assert {False: "passed", True: "failed", None: "unknown"}[explained.failed] == word
        assert word == "unknown" or explained.basis.startswith(basis)
        # Neither gets to run anything: a passing run has no call to fail, and only a command has a folder to keep.
        breaks_a_rule = case._replace(label=None).verdict(rules)[0] == "failed"
        with pytest.raises((InputError, Unknown)) as refusal:
            engine.probe(store, run_id, invariants=named, faults=["no such fault"])
        assert ("fails already" in str(refusal.value)) == (word == "failed" or breaks_a_rule)
        with pytest.raises(InputError if word == "failed" and breaks_a_rule else Unknown):
            engine.shrink(store, run_id, spec="named.csp" if rules else None, keep="kept")
    for (word, _), run_id in {verdict: run_id for run_id, verdict in verdicts.items()}.items():
        phrase = {"passed": "did not fail", "failed": "failed", "unknown": "could not be judged"}[word]
        assert f"Run {run_id[:10]} {phrase}" in cli("explain", run_id, *rules, status=STATUS[word]).stdout
        assert cli_json("report", run_id, *rules)["verdict"] == word
        # The trials of a scenario are identical, and the one that is labelled as passed is always a baseline.
        has_baseline = (
            cases[run_id].label is not True or cases[run_id]._replace(label=None).verdict(rules)[0] == "passed"
        )
        found = cli_json("diff", run_id, *rules, status=0 if has_baseline and "gap" not in cases[run_id].words else 3)
        assert [one["verdict"] for one in found["verdicts"]] == (["passed", word] if has_baseline else [])


def test_every_reader_gives_the_same_verdict(store, tmp_path, monkeypatch):
    cases, commands = make_campaigns(store)
    Path("named.csp").write_text("never drop\n")
    assert len({(*case.words, *case[1:]) for case in cases.values()}) == 3 * 3 * 3 * 3 * 2 * 2
    cli("archive", "runs.zip", "--claim", "summary")
    (empty := tmp_path / "empty").mkdir()
    shutil.copy("runs.zip", empty)
    for rules in ([], NAMED):
        verdicts = {run_id: case.verdict(rules) for run_id, case in cases.items()}
        words = {run_id: word for run_id, (word, _) in verdicts.items()}
        if THOROUGH or rules:  # By default the store is read with the named rule, and the archive without.
            assert_sets_agree(verdicts, rules)
            assert_campaigns_agree(store, words, rules)
            assert_viewer_agrees(store, words, rules)
            assert_each_agrees(store, cases, rules)
        with monkeypatch.context() as elsewhere, tracestore.open(empty / "runs.zip") as archived:
            elsewhere.chdir(empty)
            elsewhere.setenv("XDG_STATE_HOME", str(empty / ".state"))
            if THOROUGH or not rules:
                assert_sets_agree(verdicts, rules, "--store", "runs.zip")
                assert_campaigns_agree(archived, words, rules, "--store", "runs.zip")
                assert_viewer_agrees(archived, words, rules)
                [claim] = cli_json("verify", "runs.zip")["claims"]
                assert rules or claim["found"]["failures"] == len(having(words, "failed"))

    # `run` sees the labels when it resumes, and from then on the campaign keeps the rule that it was given.
    for name, command in commands.items():
        own = {run_id: words[run_id] for run_id in store.select(campaign=name)}
        assert_run_agrees(cli_json(*command, "--resume", *NAMED, "--junit", "out.xml", status=1), own)
        assert len(ElementTree.parse("out.xml").findall(".//failure")) == len(own) // 3  # Each has a failed label.
    assert {run_id: (one.word, one.basis) for run_id, one in engine.verdicts_of(store).items()} == verdicts


def test_junit_has_the_verdicts_of_unlabelled_runs(store):
    for is_expected in (False, True):
        cli(*write_target(name := f"c{is_expected:d}", is_expected, True), *NAMED, "--junit", "out.xml", status=1)
        cases = [Case(task.split(), is_expected, True, is_swept=not is_expected) for task in tasks(is_expected, True)]
        told = [[part.tag for part in case] for case in ElementTree.parse("out.xml").iter("testcase")]
        assert told == [
            {"passed": [], "failed": ["failure"], "unknown": ["error"]}[one.verdict(True)[0]] for one in cases
        ]
        assert len(store.selection(campaign=name)) == 3 * len(cases)


@pytest.mark.parametrize("has_rule", [False, True])
@pytest.mark.parametrize("named", [[], NAMED])
def test_record_gives_the_verdicts_that_readers_do(store, has_rule, named):
    every = tasks(True, has_rule)
    program = script(
        AGENT
        + f"""
for name in ("expected", "plain"):
    for task in {every}:
        with tracestore.open().run(scenario_id=name, task=task) as run:
            run.output(act(task, run, lambda tool: tracestore.tool(lambda: None, name=tool)()))
"""
    )
    Path("rule.py").write_text(RULE)
    suite = [{"name": "expected", "forbidden_text": "LEAK"}, {"name": "all", "applies_to": "", "forbidden_text": "?"}]
    Path("suite.yaml").write_text(json.dumps(suite))
    rules = {"spec": "rule.py" if has_rule else None, "invariants": named[1:], "suite": "suite.yaml"}
    [recording] = engine.record_command(store, program, until_fail=True, repeats=5, **rules)
    wanted = {}
    for child in recording.children:
        case = Case(child.task.split(), child.scenario_id == "expected", has_rule)
        word = case.verdict(named)[0]
        # A suite that is only named leaves the default invariants in force, and the gap hides what one of them reads.
        is_doubted = word == "passed" and "gap" in case.words and not {"won", "lost"}.intersection(case.words)
        wanted[child.id] = "unknown" if is_doubted else word
    assert {one.run_id: one.word for one in recording.verdicts[1:]} == wanted
    Path("rule.py").unlink(), Path("suite.yaml").unlink()
    assert {run_id: one.word for run_id, one in engine.verdicts_of(store, wanted).items()} == wanted
