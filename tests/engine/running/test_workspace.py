"""Watching a folder, and putting it back from the log alone."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from projects import FILES, FIX, git, new_project, snapshot
from support import THOROUGH, cli, script, stored_text
from tracestore import engine
from tracestore.engine.running.session import Session, SessionSetup
from tracestore.engine.running.session_log import SessionLog
from tracestore.engine.running.workspace import notices, start, tree, watcher
from tracestore.engine.running.workspace.history import FolderHistory, changed_since
from tracestore.engine.running.workspace.restoration import Restorer
from tracestore.engine.running.workspace.service import Workspace
from tracestore.events import Command, FileChanged, GitChanged
from tracestore.recording.settings import Capture

NAMES = st.sampled_from(["calc.py", "a", "a/b", "a/b/c", "d e", "é\udcff", "x.db", "build/out", "dirty", "line\nbreak"])
CONTENTS = st.sampled_from([b"", b"one\n", b"two\r\n", b"\0\xff", b"one\ntwo"])
ACTIONS = st.one_of(
    st.tuples(st.just("write"), NAMES, CONTENTS),
    st.tuples(st.sampled_from(["delete", "chmod", "mkdir"]), NAMES, st.none()),
    st.tuples(st.sampled_from(["link", "move"]), NAMES, NAMES),
)


def act(folder, action, name, detail):
    path = folder / name
    with contextlib.suppress(OSError):
        if any(parent.is_symlink() for parent in path.parents):
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        if action == "write" and not path.is_symlink():
            path.write_bytes(detail)
        elif action == "delete":
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        elif action == "chmod" and path.is_file() and not path.is_symlink():
            path.chmod(0o750)
        elif action == "mkdir":
            path.mkdir()
        elif action == "link":
            path.symlink_to(detail)
        elif action == "move":
            (folder / detail).rename(path)


@contextlib.contextmanager
def watching(folder):
    """Gives the workspace, and a list that has the run's history afterwards."""
    with tempfile.TemporaryDirectory() as store:
        session, histories = Session.create(SessionSetup(store, "0" * 24, Capture(), None)), []
        with contextlib.closing(session):
            with contextlib.closing(Workspace(folder, session, [], keeps_files=False)) as workspace:
                workspace.begin()
                yield workspace, histories
            events = [event for trace in SessionLog.of(session).traces() for event in trace.stored.events]
        histories.append(FolderHistory([Command(argv=[], folder=workspace.described), *events]))


def files_in(folder):
    return snapshot(folder, without=(".git",))


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = new_project(tmp_path_factory.mktemp("template"), FILES | {"a/b/c": "tracked\n"})
    (folder / "dirty").write_text("in no commit\n")
    (folder / "x.db").write_text("ignored\n")
    return folder


@pytest.mark.slow
@settings(max_examples=40 if THOROUGH else 15)
@given(st.lists(st.lists(ACTIONS, min_size=1, max_size=4), min_size=1, max_size=3), st.booleans(), st.booleans())
def test_any_changes_are_put_back_and_brought_again_from_the_log(template, steps, has_git, has_notices):
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        folder = Path(shutil.copytree(template, f"{scratch}/project", ignore=lambda *_: [] if has_git else [".git"]))
        if not has_notices:
            patch.setattr(notices, "sys", SimpleNamespace(platform="darwin"))
        before = files_in(folder)
        with watching(folder) as (workspace, histories):
            for actions in steps:
                for action in actions:
                    act(folder, *action)
                workspace.look(after_tool=True)
        after, restorer = files_in(folder), Restorer(folder, histories, [])
        restorer.put_back()
        assert files_in(folder) == before
        restorer.bring(0, 2**63)
        assert files_in(folder) == after and restorer.warnings == []


def test_parallel_calls_bring_their_changes_to_one_file_in_either_order(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (log := folder / "log").write_text("")
    with watching(folder) as (workspace, histories):
        for text in ("a", "ab", "abc"):
            log.write_text(text)
            workspace.look(after_tool=True)
    restorer = Restorer(folder, histories, [])
    restorer.put_back()
    for change in reversed(histories[0].changes):
        restorer.bring(change.clock - 1, change.clock)
    assert log.read_text() == "abc"


def test_git_is_put_back_with_its_branches_and_what_was_staged(tmp_path):
    folder = new_project(tmp_path / "project")
    (folder / "README.md").write_text("Staged.\n")
    git("add", "README.md", cwd=folder)

    def state():
        return [git(*words, cwd=folder) for words in (["status", "-sb"], ["for-each-ref"], ["diff", "--cached"])]

    before = state()
    with watching(folder) as (workspace, histories):
        subprocess.run(f"git switch -qc fix/add && {FIX} && git commit -qam Fix && git tag v1", shell=True, cwd=folder)
        workspace.look()
    after = state()
    assert [subject for change in histories[0].git_changes for _, subject in change.commits] == ["Fix"]
    restorer = Restorer(folder, histories, [])
    restorer.put_back()
    assert state() == before
    git("reflog", "expire", "--expire=now", "--all", cwd=folder)
    git("prune", cwd=folder)  # Now only the log has the commit.
    restorer.bring(0, 2**63)
    assert state() == after and "a + b" in git("show", "v1", cwd=folder)


@pytest.mark.parametrize("command", [FIX, "true"])
def test_what_was_committed_since_is_there_and_is_no_uncommitted_change(command, tmp_path):
    git("clone", "-q", new_project(tmp_path / "origin"), folder := tmp_path / "project")
    (folder / "draft").write_text("In no commit.\n")

    def state():
        return [git(*words.split(), cwd=folder) for words in ("status -sb", "diff HEAD", "log --oneline")]

    before = state()
    with watching(folder) as (_, histories):
        subprocess.run(command, shell=True, cwd=folder)
    (folder / "README.md").write_text("Later.\n")
    (folder / "NOTES").write_text("New.\n")
    (folder / "test_calc.py").unlink()
    git("add", "-A", cwd=folder)
    git("commit", "-qm", "Later", cwd=folder)
    git("update-ref", "refs/remotes/origin/main", "HEAD", cwd=folder)
    (restorer := Restorer(folder, histories, [])).put_back()
    assert state() == before and (folder / "README.md").read_text() == "Later.\n" and restorer.warnings == []
    with watching(folder) as (workspace, _):
        then, now = histories[0].start, start.FolderStart.of(workspace.described)
    assert changed_since(then, now, folder) == ["NOTES", "README.md", "test_calc.py"]
    (folder / "README.md").write_text("By a fork.\n")
    assert "-Later.\n+By a fork." in git("diff", cwd=folder)


def test_later_edits_that_are_set_aside_are_named(tmp_path):
    (folder := tmp_path / "project").mkdir()
    names = ["deleted", "edited", "kept", "undone"]
    for name in names:
        (folder / name).write_text("before")
    with watching(folder) as (_, histories):
        for name in (*names, "added", "added and removed"):
            (folder / name).write_text("after")
    for name, text in {"edited": "later", "undone": "before", "added": "later"}.items():
        (folder / name).write_text(text)
    for name in ("deleted", "added and removed"):
        (folder / name).unlink()
    (restorer := Restorer(folder, histories, [])).put_back()
    [warning] = restorer.warnings
    assert "edits to added, deleted, edited were set aside" in warning


def test_a_log_cannot_lead_a_restorer_out_of_its_folder(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("real")
    (folder / "link").symlink_to(outside)
    content = {"mode_before": 0o100644, "id_before": "0" * 40, "before": {"$py": "bytes", "text": "planted"}}
    paths = ["../outside/file", str(outside / "file"), "link/file"]
    for fields in (content, {"mode_after": 0o100644}):
        Restorer(folder, [FolderHistory([FileChanged(path=path, **fields) for path in paths])], []).put_back()
    assert snapshot(outside) == {"file": (0o100644, b"real")}


STEPS = """
import subprocess, sys, tracestore
@tracestore.tool
def shell(command):
    subprocess.run(command, shell=True, check=True)
for command in sys.argv[1:]:
    shell(command)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(new_project(tmp_path / "project", FILES | {"sub/keep": "", "untouched": "NOT-IN-THE-LOG\n"}))
    monkeypatch.setenv("TRACESTORE_DIR", str(tmp_path / ".tracestore"))
    script(STEPS, tmp_path / "steps.py")
    return lambda *commands, flags=(): cli("record", *flags, "--", sys.executable, tmp_path / "steps.py", *commands)


def test_each_change_is_logged_at_its_call_and_other_files_leave_no_content(project, store):
    Path("notes").write_text("ALSO-NOT-IN-THE-LOG\n")
    project(FIX, "true", "chmod +x calc.py; ln -s calc.py link; rm README.md", "git commit -qam Fix")
    trace = store.trace("last")
    places = [call.seq for call in trace.tool_calls]
    assert [(places.index(one.call_seq), one.path, one.change) for one in trace.file_changes] == [
        (0, "calc.py", "modified"),
        (2, "README.md", "deleted"),
        (2, "calc.py", "modified"),
        (2, "link", "added"),
    ]
    assert "-    return a - b\n+    return a + b\n" in trace.file_changes[0].patch
    assert "new mode 100755" in trace.file_changes[2].patch
    [commit] = trace.of_type(GitChanged)
    assert commit.commits == [[git("rev-parse", "HEAD").strip(), "Fix"]] and commit.seq > places[3]
    assert trace.gaps == [] and "NOT-IN-THE-LOG" not in stored_text(store)
    assert [path for path, _, _ in trace.command.folder["differing"]] == ["notes"]


def test_a_command_in_a_subfolder_sees_its_whole_repository(project, store, monkeypatch):
    monkeypatch.chdir("sub")
    project("echo more >> ../README.md; touch here")
    assert [change.path for change in store.trace("last").file_changes] == ["../README.md", "here"]


def test_a_file_of_secrets_is_seen_to_change_and_its_content_stays_out(project, store):
    Path(".env").write_text("DATABASE=correct-horse-battery\n")
    project("echo DEBUG=1 >> .env", flags=["--keep-files"])
    assert [(change.path, change.patch) for change in store.trace("last").file_changes] == [(".env", None)]
    assert "correct-horse" not in stored_text(store) and "NOT-IN-THE-LOG" in stored_text(store)


def test_the_store_and_our_own_output_are_not_the_runs_doing(project, monkeypatch):
    monkeypatch.delenv("TRACESTORE_DIR")
    with Path("out.log").open("w") as log:
        command = [Path(sys.executable).with_name("tracestore"), "record", "--", "git", "status", "--short"]
        subprocess.run(command, stdout=log, stderr=subprocess.DEVNULL, stdin=subprocess.DEVNULL, check=True)
    assert Path("out.log").read_text() == "?? out.log\n"
    assert cli("sql", "--json", "FROM file_changes").stdout.strip() == "[]"


@pytest.mark.parametrize(
    ("module", "limit", "value", "hides"),
    [
        (tree, "WATCHED_FILES_MAX", 3, ["files", "patches"]),
        (watcher, "FILE_CHANGES_MAX", 1, ["files", "patches"]),
        (tree, "FILE_BYTES_MAX", 10, ["patches"]),
        (watcher, "CHANGED_BYTES_MAX", 10, ["patches"]),
    ],
)
def test_past_a_limit_there_is_a_gap_and_the_command_goes_on(module, limit, value, hides, project, store, monkeypatch):
    monkeypatch.setattr(module, limit, value)
    [recording] = engine.record_command(store, ["sh", "-c", f"{FIX}; echo new > new"])
    assert [gap.hides for gap in recording.trace.gaps] == [hides] and not recording.failed and Path("new").exists()


def test_a_large_ignored_folder_and_an_environment_are_not_watched(project, store, monkeypatch):
    monkeypatch.setattr(start, "IGNORED_FILES_MAX", 2)
    subprocess.run("mkdir build env; touch build/a build/b build/c env/pyvenv.cfg", shell=True, check=True)
    [recording] = engine.record_command(store, ["touch", "build/d", "env/e"])
    assert (
        recording.trace.command.folder["unwatched"] == ["build", "env"] and recording.trace.of_type(FileChanged) == []
    )


@pytest.mark.slow
def test_a_file_that_was_committed_and_changed_back_within_one_call_was_touched(project, store):
    Path("README.md").write_text("The user's own edit.\n")
    aside = (
        f"git switch -qc fix && {FIX} && touch new && git add calc.py new && git commit -qm Fix && git switch -q main"
    )
    project(aside, "git commit -qam 'Commit what was there'")
    assert [(one.path, one.change) for one in store.trace("last").file_changes] == [
        *[("calc.py", "modified")] * 2,
        ("new", "added"),
        ("new", "deleted"),
    ]
    cli("check", "--invariant", "never touch calc.py", status=1)
    cli("check", "--invariant", "never touch README.md")


@pytest.mark.slow
def test_tracked_files_are_watched_wherever_they_are_and_gits_own_are_unknown(project, store):
    Path("node_modules").mkdir()
    Path("node_modules/index.js").write_text("one\n")
    git("add", "."), git("commit", "-qm", "Vendor")
    project("echo two >> node_modules/index.js", "touch sub/pyvenv.cfg; chmod 700 sub; touch .git/hooks/pre-commit")
    changed = [(one.path, one.change) for one in store.trace("last").file_changes if not one.is_folder]
    assert changed == [("node_modules/index.js", "modified"), ("sub/pyvenv.cfg", "added")]
    cli("check", "--invariant", "never touch .git/hooks/", status=3)
