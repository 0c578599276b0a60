"""File changes as they are read back: their patches, their view, and their bytes in archives and exports."""

import os
import random
import subprocess

import pytest

import tracestore
from run_making import EXECUTABLE, FILE, FOLDER, LINK, call, changed, made, stored
from support import calling, cli, cli_json, pairings, program, stored_text
from tracestore import events
from tracestore.values import encode


def random_edits(count):
    chance = random.Random(1)
    for number in range(count):
        before = [chance.choice([b"a\n", b"b\r\n", b"\n", b"-- c\n", b"%d\n" % n]) for n in range(chance.randrange(40))]
        after = list(before)
        for _ in range(chance.randrange(1, 5)):
            place = chance.randrange(len(after) + 1)
            after[place : place + chance.randrange(3)] = chance.choices(
                [b"a\n", b"\x0c\n", b"end"], k=chance.randrange(3)
            )
        if (texts := (b"".join(before) + chance.choice([b"", b"end"]), b"".join(after)))[0] != texts[1]:
            yield f"random/{number}", *texts, (FILE, FILE)


def test_git_applies_every_kind_of_patch(tmp_path):
    cases = [
        ("added", None, b"one\n", (FILE, EXECUTABLE)),
        ("deleted", b"one\ntwo", None, (FILE, FILE)),
        ("empty", None, b"", (FILE, FILE)),
        ("was empty", b"", None, (FILE, FILE)),
        ("mode", b"same\n", b"same\n", (FILE, EXECUTABLE)),
        ("mode and text", b"a\n", b"b\n", (EXECUTABLE, FILE)),
        ("private", b"same\n", b"same\n", (FILE, 0o100600)),
        ("link", b"here", b"there", (LINK, LINK)),
        ("becomes a link", b"text\n", b"target", (FILE, LINK)),
        ('o"dd\n\\ é\udcff', b"a\n", "é\u2028b\n".encode(), (FILE, FILE)),
        *random_edits(300),
    ]
    (tree := tmp_path / "tree" / "random").mkdir(parents=True)
    for name, before, _, (mode, _) in cases:
        path = tree.parent / name
        if mode == LINK:
            path.symlink_to(before.decode())
        elif before is not None:
            path.write_bytes(before), path.chmod(mode)
    trace = made([changed(name, before, after, modes=modes) for name, before, after, modes in cases])
    patch = "".join(change.patch for change in trace.file_changes)
    subprocess.run([program("git"), "apply", "--whitespace=nowarn"], input=patch.encode(), cwd=tree.parent, check=True)
    for name, _, after, (_, mode) in cases:
        path = tree.parent / name
        if after is None:
            assert not path.exists()
        elif mode == LINK:
            assert os.fsencode(path.readlink()) == after
        else:
            assert (path.read_bytes(), path.stat().st_mode & 0o100) == (after, mode & 0o100), name


def test_a_small_edit_to_a_long_file_is_a_small_patch():
    lines = [b"%d\n" % (number % 1000) for number in range(100_000)]
    edited = [b"first\n", *lines[:-2], lines[-1]]
    [change] = made(changed("long", b"".join(lines), b"".join(edited))).file_changes
    hunks = "@@ -1,3 +1,4 @@\n+first\n 0\n 1\n 2\n@@ -99996,5 +99997,4 @@\n 995\n 996\n 997\n-998\n 999\n"
    assert change.patch.endswith("--- a/long\n+++ b/long\n" + hunks)


def test_content_comes_from_an_earlier_change_or_is_missing():
    trace = made(
        changed("a", b"1\n", b"2\n"),
        changed("a", b"2\n", b"1\n", kept=(False, False)),
        changed("large", b"x", b"y", kept=(False, False)),
        changed("image", b"\0x", b"\0y"),
        events.FileChanged(path="folder", mode_after=FOLDER),
    )
    for form in (trace, trace.stored):
        _, back, large, image, folder = form.file_changes
        assert (back.before, back.after) == (b"2\n", b"1\n") and back.patch.endswith("-2\n+1\n")
        assert (large.change, large.patch, large.after) == ("modified", None, None)
        assert image.patch.endswith("Binary files a/image and b/image differ\n")
        assert (folder.change, folder.patch) == ("added", None)


def test_the_view_places_changes_at_their_calls_and_leaves_out_caches(store):
    asks, answer = calling("shell"), {"role": "tool", "tool_call_id": "call_1", "content": "ok"}
    stored(
        store,
        changed("first", None, b"1\n"),
        call("outer", *call("inner"), changed("captured", b"1\n", None)),
        events.ModelCalled(call_id="m1", request={"messages": []}),
        events.ModelReturned(call_id="m1", response={"choices": [{"message": asks}]}),
        changed("uncaptured", b"1\n", b"2\n"),
        changed("cache.db", None, b"1", ignored=True),
        events.ModelCalled(call_id="m2", request={"messages": [asks, answer]}),
        events.ModelReturned(call_id="m2", response={"choices": []}),
        changed("cache.db", b"1", b"2", ignored=True),
        changed(".env", b"a", b"b", ignored=True, kept=(False, False)),
    )
    query = """
        SELECT path, change, tool, ignored, right(patch, 3) FROM file_changes AS f
        LEFT JOIN tool_calls AS t ON t.seq = call_seq ORDER BY f.seq"""
    assert store.sql(query).fetchall() == [
        ("first", "added", None, False, "+1\n"),
        ("captured", "deleted", "outer", False, "-1\n"),
        ("uncaptured", "modified", "shell", False, "+2\n"),
        (".env", "modified", None, True, None),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("holder", "wrapping"), pairings(["objects", "file"], [b"%s\n", b"\xff\0%s\n"]))
def test_bytes_are_exported_redacted_and_pruned(store, holder, wrapping):
    content = wrapping % b"Ada Lovelace"
    objects = events.Objects(objects=encode([["1" * 40, "blob", content]]))
    run_id = stored(store, changed("names", None, content) if holder == "file" else objects)
    other = stored(store, changed("names", None, wrapping % b"somebody else"))

    cli("export", "runs.jsonl")
    with tracestore.open("copy") as copy:
        copy.import_files("runs.jsonl")
        assert copy.trace(run_id).events == store.trace(run_id).events

    cli("archive", "runs.zip", "--redact", "Ada L\\w+")
    with tracestore.open("runs.zip") as archived:
        assert "Lovelace" not in repr(archived.trace(run_id).events)
        assert archived.trace(other).file_changes[0].after == wrapping % b"somebody else"

    assert cli_json("prune", "--containing", "Ada Lovelace")["run_ids"] == [run_id]
    assert run_id not in store.select() and other in stored_text(store)


def test_malformed_events_do_not_stop_a_reader(store):
    run_id = stored(
        store,
        events.FileChanged(path=[1], mode_before=-(2**70), mode_after=FILE, before=3, after={"$py": "bytes"}),
        events.GitChanged(refs=[1, ["HEAD"]], commits="x", staged={}),
        events.Objects(objects=7),
        folder={"unwatched": 1},
    )
    cli("show", run_id), cli("show", run_id, "--json"), cli("diff", run_id, run_id, status=3)
    cli("check", "--invariant", "never touch src/")
    assert len(store.sql("FROM file_changes").fetchall()) == 1
