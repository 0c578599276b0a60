"""A gap makes unknown only what needs the thing that it hides, and rules and diffs can speak of files."""

import re
from pathlib import Path

import pytest

import tracestore
from run_making import EXECUTABLE, FILE, FOLDER, call, changed, gap, made, stored
from tracestore import InputError, Unknown, engine, events
from tracestore.engine.verdicts.expectations.definition import Expectations
from tracestore.engine.verdicts.expectations.layers import score_run

ASKED = [
    events.ModelCalled(call_id="m", request={"messages": []}),
    events.ModelReturned(call_id="m", response={"choices": [{"message": {"content": "Hi"}}]}, input_tokens=1, cost=1),
]


def verdict(rule, *traces):
    report = engine.check(traces, [engine.protocol_from(rule) if isinstance(rule, str) else rule])
    assert not any(one.raised for one in report.unknown), report.unknown
    return "violated" if report.violations else "held" if report.ok else "unknown"


def edit(path):
    return changed(path, b"old\n", b"new\n")


def test_gaps_join_what_was_logged_left_out_and_lost(store):
    ordinary = stored(store, call("lookup"), events.Effect(kind="process", target="git"), unrecorded=["score"])
    holed = stored(store, gap("usage"), ends=False, unrecorded=["model_call"])
    assert store.trace(ordinary).gaps == [] and store.trace(holed).hiding("tool_calls").kind == "incomplete"
    query = "SELECT run_id, seq, kind, list_contains(hides, 'model_calls') FROM gaps ORDER BY seq, kind"
    rows = [(holed, 0, "unrecorded", True), (holed, 2, "connection", False), (holed, 2, "incomplete", True)]
    assert store.sql(query).fetchall() == rows


def reading(read):
    def invariant(trace):
        read(trace)

    return invariant


@pytest.mark.parametrize(
    ("rule", "needs"),
    [
        ("never refund", {"tool_calls"}),
        ("never touch migrations/", {"files"}),
        ("never refund and never touch migrations/", {"tool_calls", "files"}),
        (engine.no_infinite_retry, {"tool_calls"}),
        (engine.no_agent_crash, set()),
        (engine.no_empty_output, {"text"}),
        (reading(lambda trace: trace.cost), {"usage", "model_calls"}),
        (reading(lambda trace: len(trace.model_calls)), {"model_calls"}),
        (reading(lambda trace: trace.model_calls[0].input_tokens), {"model_calls", "usage"}),
        (reading(lambda trace: trace.model_calls[0].reply), {"model_calls", "text"}),
        (reading(lambda trace: trace.of_type(events.ToolCalled)), {"tool_calls"}),
        (reading(lambda trace: trace.file_changes[0].path), {"files"}),
        (reading(lambda trace: trace.file_changes[0].patch), {"files", "patches"}),
        (reading(lambda trace: trace.events), {"tool_calls", "model_calls", "text", "usage", "files", "patches"}),
    ],
)
def test_a_rule_is_unknown_only_for_a_gap_in_what_it_reads(rule, needs):
    said = events.ModelCalled(call_id="m", request={"messages": []}, reconstructed=True)
    happened = [said, ASKED[1], *(call("lookup") for _ in range(5)), edit("a.py")]
    assert verdict(rule, made(*happened)) == "held"
    for hidden in ("tool_calls", "model_calls", "text", "usage", "files", "patches"):
        assert verdict(rule, made(*happened, gap(hidden))) == ("unknown" if hidden in needs else "held"), hidden


def test_what_was_seen_counts_and_what_is_absent_does_not():
    trace = made(gap("tool_calls"), call("refund"))
    assert verdict("never refund", trace) == "violated"
    assert verdict("eventually confirm", trace) == "unknown"
    with pytest.raises(Unknown, match="not captured"):
        engine.protocol_from("never delete")(trace)
    assert engine.refine("never refund", [trace]).holds is False
    assert engine.refine("never delete", [trace]).holds is None
    assert engine.refine("never delete", [made(gap("usage"), call("refund"))]).holds is True


@pytest.mark.parametrize(
    ("expected", "verdicts"),
    [
        ({"must_call": ["lookup"]}, ["PASS", "PASS"]),
        ({"must_call": ["confirm"]}, ["FAIL", "INVALID"]),
        ({"forbidden_calls": ["refund"]}, ["PASS", "INVALID"]),
        ({"forbidden_calls": ["lookup"]}, ["FAIL", "FAIL"]),
        ({"target_facts": ["done"]}, ["PASS", "PASS"]),
    ],
)
def test_scoring_with_a_gap(expected, verdicts):
    traces = [made(call("lookup"), gap(hidden), events.Output(value="done")) for hidden in ("usage", "tool_calls")]
    assert [score_run(trace, Expectations(name="s", **expected)).verdict for trace in traces] == verdicts


def test_a_policy_trial_and_a_summary_with_a_gap(store):
    runs = [stored(store, call("lookup"), gap(hidden)) for hidden in ("usage", "tool_calls")]
    trial = engine.try_policy(store.traces(runs), {"rules": []})
    assert trial.calls == 2 and trial.unknown == [f"run {runs[1][:10]}: a connection was not captured"]
    summary = engine.summarize(store, runs)
    assert (summary.successes, summary.failures) == (1, 0)


@pytest.mark.parametrize("name", ["runs.atif.json", "runs.otlp.json"])
def test_a_gap_outlasts_an_export(store, name):
    stored(store, ASKED, call("lookup"), gap("tool_calls"))
    engine.export(store, name)
    with tracestore.open("copy") as copy:
        copy.import_files(name)
        assert copy.trace("last").hiding("tool_calls").detail == "a connection was not captured"


@pytest.mark.parametrize(
    ("written", "touched", "untouched"),
    [
        ("migrations/", ["migrations/1.sql", "app/migrations/a/1.py"], ["migrations.md", "old_migrations/1.sql"]),
        ("./migrations/", ["migrations/1.sql"], ["app/migrations/1.py"]),
        ("setup.py", ["setup.py", "sub/setup.py"], ["setup.pyc"]),
        ("src/*.py", ["src/a.py"], ["src/deep/a.py", "lib/src/a.py"]),
        ("src/**/test_?.py", ["src/test_a.py", "src/a/b/test_a.py"], ["test_a.py"]),
        ("*.lock or touch .github/", ["a/uv.lock", ".github/ci.yml"], ["lock"]),
        ('"my notes/"', ["my notes/a"], ["my/a"]),
        ("build.failed", ["build.failed"], ["build"]),
        ("../shared/", ["../shared/a"], ["shared/a"]),
    ],
)
def test_paths_that_a_protocol_names(written, touched, untouched):
    for path in touched + untouched:
        found = verdict(f"never touch {written}", made(edit(path), folder={"inner": "app"}))
        assert found == ("violated" if path in touched else "held"), path


def test_file_events_take_their_place_among_calls():
    rule = "eventually run_tests after touch src/"
    assert verdict(rule, made(call("write", edit("src/a.py")), call("run_tests"), edit("README"))) == "held"
    assert verdict(rule, made(call("run_tests"), call("write", edit("src/a.py")))) == "violated"
    violation = engine.protocol_from("plan before touch src/")(made(edit("src/a.py"), call("plan")))
    assert violation.seq == 2 and violation.detail.startswith("src/a.py was modified: ")


def test_protocols_over_tools_do_not_see_files():
    trace = made(call("touch", edit("a")), call("lookup"), edit("b"))
    assert verdict("watch *\nP = touch -> lookup -> SKIP", trace) == "held"
    assert verdict("touch before lookup and touch at most once", trace) == "held"
    assert verdict("never touch or rm", trace) == "violated"


def test_a_drawn_protocol_still_speaks_of_files():
    Path("rule.csp").write_text(engine.draw("never touch src/", format="csp"))
    assert [verdict("rule.csp", made(edit(path))) for path in ("src/a", "b")] == ["violated", "held"]


@pytest.mark.parametrize("path", ["/etc/passwd", "~/.ssh", '""', "a/ or b/"])
def test_a_path_that_could_never_be_seen_is_refused(path):
    with pytest.raises(InputError, match="path"):
        engine.protocol_from(f"never touch {path}")


def test_files_that_were_not_watched_are_unknown():
    unwatched = made(call("deploy"), watched=False)
    for rule in ("never touch src/", "eventually touch src/", "touch src/ before deploy"):
        assert verdict(rule, unwatched) == "unknown" and engine.refine(rule, [unwatched]).holds is None
    assert verdict(reading(lambda trace: trace.file_changes), unwatched) == "unknown"
    assert verdict("never deploy and never touch src/", unwatched) == "violated"
    assert verdict("never touch src/", made(edit("src/a"), gap("files"))) == "violated"
    unkept = made(changed("a", b"1", b"2", kept=(False, False)))
    assert verdict(reading(lambda trace: trace.file_changes[0].patch), unkept) == "unknown"


def test_ignored_folders():
    built = events.FileChanged(path="build", mode_after=FOLDER, ignored=True)
    trace = made(built, folder={"unwatched": [".venv", "web/node_modules"]})
    assert trace.file_changes == [] and verdict("never touch build/", trace) == "violated"
    for path in (".venv/", ".venv/lib/*.py", "node_modules", "web/node_*/a", "build/app", "../other/"):
        assert verdict(f"never touch {path}", trace) == "unknown", path
    for path in ("*.py", "migrations/", "web/"):
        assert verdict(f"never touch {path}", trace) == "held", path


@pytest.mark.parametrize("rule", ["never touch src/", reading(lambda trace: trace.file_changes)])
def test_a_child_run_is_judged_with_its_command(rule):
    for outer, expected in ((made(), "held"), (made(watched=False), "unknown")):
        child = made(call("write"), outer_run_id=outer.id)
        assert verdict(rule, made(outer_run_id=child.id), child, outer) == expected
        assert verdict(rule, child) == "unknown"
        if isinstance(rule, str):
            assert engine.refine(rule, [child, outer]).holds is (True if expected == "held" else None)
    outer = made()
    assert verdict(rule, outer, made(outer_run_id=outer.id, ends=False)) == "unknown"


def committed(commit_id, subject):
    return [events.GitChanged(commits=[[commit_id, subject]]), changed("VERSION", None, commit_id[:8].encode())]


def test_diff_compares_what_became_of_each_file():
    a = made(changed("f", b"1\n", b"2\n"), changed("f", b"2\n", b"3\n"), committed("a" * 40, "Fix"))
    scratch = [changed("tmp", None, b"x"), changed("tmp", b"x", None), changed("cache", None, b"x", ignored=True)]
    assert engine.diff(a, made(scratch, changed("f", b"1\n", b"3\n"), committed("b" * 40, "Fix"))).identical
    assert engine.diff(a, made(watched=False)).identical

    found = engine.diff(a, made(changed("f", b"1\n", b"4\n"), committed("b" * 40, "Break")))
    assert (found.identical, found.actions_only().identical, found.edits) == (False, False, [])
    [file] = found.files
    assert file.a.patch.endswith("-1\n+3\n") and file.b.patch.endswith("-1\n+4\n")
    assert found.commits == (["Fix"], ["Break"])
    assert engine.diff(made(), made(changed("f", b"1", b"1", modes=(FILE, EXECUTABLE)))).files[0].a is None


def test_diff_ignores_what_is_volatile_in_files():
    def run(day):
        report = changed("report.json", None, b'{"at": %d, "ok": true}' % day)
        return made(report, changed(f"notes-2027-01-0{day}", None, b"on 2027-01-0%d" % day), edit(f"logs/{day}.log"))

    assert len(engine.diff(run(1), run(2)).files) == 5
    assert engine.diff(run(1), run(2), volatile=["at", "*.log", re.compile(r"\d{4}-\d\d-\d\d")]).identical


def test_diff_never_calls_identical_what_is_hidden():
    answers = {}
    for hidden in ("tool_calls", "text", "usage", "files"):
        found = engine.diff(made(), made(gap(hidden)))
        answers[hidden] = (found.identical, found.actions_only().identical)
    assert answers == {"tool_calls": (None, None), "text": (None, True), "usage": (True, True), "files": (None, None)}
    assert engine.diff(made(edit("a")), made(gap("files"))).identical is None
    assert engine.diff(made(call("refund")), made(gap("text"))).identical is False
