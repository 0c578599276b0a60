"""Diffs of what two runs did to files, and of runs with gaps."""

import re

from run_making import EXECUTABLE, FILE, call, changed, edit, gap, made
from tracestore import engine, events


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
