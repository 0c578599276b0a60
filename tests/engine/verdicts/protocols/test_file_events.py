"""Rules that speak of files."""

from pathlib import Path

import pytest

from run_making import FOLDER, call, changed, edit, gap, made, reading, verdict
from tracestore import InputError, engine, events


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
