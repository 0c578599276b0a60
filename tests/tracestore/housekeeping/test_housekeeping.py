"""Merging, compacting, pruning and recovering change no run that they keep, whatever goes on meanwhile."""

import base64
import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracestore
from support import FIXTURES, IMPORTS, THOROUGH, cli, cli_json, dump, indexed_text, python, segments, stored_text
from tracestore import DamageWarning, RunNotFound, StoreError, engine
from tracestore.files.locks import claimed, is_abandoned
from tracestore.housekeeping import rewrite
from tracestore.log.segment import Segment, publish

LEAK = "hunter-two-plum"


@tracestore.tool
def look(what):
    return f"saw {what}"


@tracestore.tool
def spell(word):
    yield from (word[::-1][:5], word[::-1][5:])


def record(store, what="it", *, close=True, **options):
    with store.run(**options) as run:
        look(what)
    if close:
        store.close()
    return run.id


def every_digest(store):
    return store.digests(store.select(origins=["all"]))


def on_disk(store):
    return (stored_text(store) + indexed_text(store)).encode()


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


@pytest.mark.slow
def test_compacting_changes_no_run_and_no_row(store):
    for name in ("format-1", "format-1-bundle", "format-1-campaign"):
        shutil.copytree(FIXTURES / "stores" / name / "segments", store.path / "segments", dirs_exist_ok=True)
    first = record(store)
    store.import_files([IMPORTS, FIXTURES / "formats" / "otlp"])
    store.label(first, True), store.close()
    shutil.copy(segments(store)[0], store.path / "segments" / "copy.jsonl.zst")
    with pytest.warns(tracestore.UnknownWarning):
        before = every_digest(store), dump(store), engine.replay_report(engine.read_measurement(store))
        result = cli_json("compact")
        assert (every_digest(store), dump(store), engine.replay_report(engine.read_measurement(store))) == before
    assert (result["segments"], list(result["left"].values())) == (2, ["it was never closed"])
    assert result["bytes"] < result["bytes_before"] and store.verify().ok
    assert "nothing to compact" in cli("compact").stdout


def test_a_digest_is_of_the_lines_up_to_the_end(store):
    run_id = record(store)
    by_hand = subprocess.run(["sha256sum"], input=stored_text(store), capture_output=True, text=True).stdout[:64]
    store.label(run_id, False)
    assert store.digests() == {run_id: by_hand}


@pytest.mark.slow
def test_of_two_copies_the_same_one_counts_after_compacting(store):
    record(store)
    for campaign in ("first", "second"):
        with tracestore.open(campaign) as other:
            other.import_files(IMPORTS / "tau_bench.json", campaign=campaign)
        [path] = segments(other)
        # The first copy is in a segment that compacting leaves alone.
        shutil.copy(path, store.path / "segments" / (path.name.replace(".jsonl", ".open.jsonl", campaign == "first")))
    store.path.joinpath("segments", segments(store)[1].name).write_bytes(segments(store)[1].read_bytes()[:-73])
    before = every_digest(store)
    assert store.compact().replaced == 2
    assert every_digest(store) == before and not store.select(campaign="second")


@pytest.mark.slow
def test_a_live_segment_is_left_alone_and_its_run_goes_on(store):
    record(store), record(store)
    with tracestore.open() as recorder, recorder.run() as run:
        look("before")
        assert list(store.compact().left.values()) == ["it is being written"]
        look("after")
    assert len(store.trace(run.id).tool_calls) == 2 and len(segments(store)) == 2


@pytest.mark.slow
def test_a_recorded_command_can_compact_its_own_store():
    child = "import tracestore; tracestore.tool(len)('ab')"
    compact = "import tracestore; assert not tracestore.open().compact().replaced"
    script = f'{sys.executable} -c "{child}"; {sys.executable} -c "{child}"; {sys.executable} -c "{compact}"'
    cli("record", "--", "sh", "-ec", script)
    assert cli_json("runs")[0]["n_tool_calls"] == 2


@pytest.mark.slow
def test_readers_are_right_throughout(store):
    run_ids = [record(store, number) for number in range(30)]
    reader = tracestore.open()
    traces = reader.traces()
    assert next(traces).id == run_ids[0]
    store.compact()
    assert [trace.tool_calls[0].result for trace in traces] == [f"saw {number}" for number in range(1, 30)]

    def churn():
        for _ in range(6):
            record(store, campaign="more"), record(store, campaign="more"), store.compact()

    (thread := threading.Thread(target=churn)).start()
    query = "SELECT count(DISTINCT result) FROM tool_calls JOIN runs USING (run_id) WHERE campaign IS NULL"
    while thread.is_alive():
        assert tracestore.open().sql(query).fetchall() == [(30,)]
    assert len(store.select()) == 42


@pytest.mark.slow
@pytest.mark.parametrize("job", ["compact()", "prune(store.containing('plum'))"])
def test_a_kill_at_any_step_loses_nothing(store, job):
    kept = store.digests([record(store, "a"), record(store, "b")])
    store.label(doomed := record(store, LEAK), True), store.close()
    whole = every_digest(store)
    killed = python(
        f"""
        import itertools, os, pathlib, shutil, tracestore
        import tracestore.housekeeping.housekeeper
        for step in itertools.count():
            shutil.copytree(".tracestore", f"s{{step}}")
            if (pid := os.fork()) == 0:
                count = itertools.count()
                for name in ("rename", "unlink"):
                    def dying(path, *args, real=getattr(pathlib.Path, name), **options):
                        is_step = path.parent.name in ("segments", "index")
                        return os._exit(9) if is_step and next(count) == step else real(path, *args, **options)
                    setattr(pathlib.Path, name, dying)
                store = tracestore.open(f"s{{step}}")
                store.{job}
                os._exit(0)
            if os.waitpid(pid, 0)[1] == 0:
                break
        print(step)
        """
    )
    assert 5 < int(killed) < 40
    for step in range(int(killed) + 1):
        survivor = tracestore.open(f"s{step}")
        found = every_digest(survivor)
        assert found == (kept if "prune" in job and step else whole) and survivor.verify().ok
        if step % 4 == 1:
            assert survivor.compact().segments == 1 and every_digest(survivor) == found
            assert (LEAK.encode() in on_disk(survivor)) == (doomed in found)


def test_one_job_at_a_time(store):
    record(store)
    with claimed(store.path / ".housekeeping"), pytest.raises(StoreError, match="another process"):
        store.compact()


@pytest.mark.slow
def test_a_leaked_secret_leaves_the_log_and_the_index(store):
    kept, plain = record(store, close=False), record(store, LEAK, close=False)
    nested = record(store, json.dumps({"q": f'"{LEAK}'}), close=False)
    with store.run() as streamed:
        list(spell(LEAK[::-1]))
    with store.run() as outer:
        look(LEAK)
        inner = record(store, close=False)
    store.close()
    before = store.digests([kept])
    assert store.containing(f'"{LEAK}') == [nested] and LEAK in indexed_text(store)
    shutil.copytree(store.path / "index/current", store.path / "index/generation-0123456789abcdef")  # A killed draft.
    held = store.selection()

    assert "Would remove 5 runs" in cli("prune", "--containing", "-", "--dry-run", input=LEAK + "\n").stdout
    assert len(store.select()) == 6
    assert set(cli_json("prune", "--containing", LEAK)["run_ids"]) == {plain, nested, streamed.id, outer.id, inner}
    assert LEAK.encode() not in on_disk(store) and every_digest(store) == before and store.verify().ok
    assert held.sql("SELECT run_id FROM runs").fetchall() == [(kept,)]
    with pytest.raises(RunNotFound):
        store.trace(plain)
    assert "Say which runs" in cli("prune", status=2).stderr


@pytest.mark.slow
def test_pruning_by_age_takes_only_the_old(store):
    shutil.copytree(FIXTURES / "stores/format-1-campaign/segments", store.path / "segments", dirs_exist_ok=True)
    old, new = store.select(), record(store)
    assert cli_json("prune", "--older-than", "99999w", status=3)["runs"] == 0
    assert set(old) <= set(cli_json("prune", "--older-than", "1m")["run_ids"]) and store.select() == [new]


@pytest.mark.slow
def test_replays_are_named_and_go_only_when_asked(store):
    recorded = record(store)
    with engine.replay(store, recorded) as replay:
        look("it")
    assert store.prune(recorded, dry_run=True).derived == [replay.id]
    assert store.prune(recorded, derived=True).runs == 2 and not store.select(origins=["all"])


@pytest.mark.slow
def test_a_run_whose_writer_does_not_move_on_is_hidden_now_and_erased_later(store, monkeypatch):
    monkeypatch.setattr(rewrite, "_ROTATION_S_MAX", 0.05)
    with tracestore.open() as recorder:
        monkeypatch.setattr(recorder._log, "rotate_if_due", lambda: None)  # As a process that is stopped.
        run_id = record(recorder, LEAK, close=False)
        result = cli_json("prune", run_id, status=3)
        assert result["unerased"] == [run_id] and not store.select()
        later = record(recorder, close=False)
    assert store.compact().unerased == [] and LEAK.encode() not in on_disk(store) and store.select() == [later]


@pytest.mark.slow
def test_a_killed_writers_segment_is_erased_too(store):
    python(f"import os, tracestore\nwith tracestore.open().run(task={LEAK!r}): os._exit(0)")
    assert store.prune(store.containing(LEAK)).unerased == [] and LEAK.encode() not in on_disk(store)


@pytest.mark.slow
def test_a_pruned_import_can_be_imported_again_with_redaction(store):
    Path("chat.jsonl").write_text(json.dumps({"messages": [{"role": "user", "content": LEAK}]}))
    store.import_files("chat.jsonl")
    shutil.copytree(store.path, "backup")
    engine.export(store, "events.jsonl", format="tracestore")
    store.prune(store.select())
    assert "stay out" in store.import_files("events.jsonl").notes[0].text and not store.select()
    assert store.merge("backup").refused == 1 and LEAK.encode() not in on_disk(store)
    assert tracestore.open(redact=["plum"]).import_files("chat.jsonl").runs == 1
    assert len(store.select()) == 1 and not store.containing(LEAK)


@pytest.mark.slow
def test_another_stores_later_import_does_not_undo_a_prune(store):
    Path("chat.jsonl").write_text(json.dumps({"messages": [{"role": "user", "content": LEAK}]}))
    store.import_files("chat.jsonl")
    (labeller := tracestore.open()).label("last", True)  # Its segment is open, so the label cannot be erased yet.
    store.prune(store.select())
    (other := tracestore.open("other")).import_files("chat.jsonl")
    engine.archive(other, "a.zip"), engine.export(other, "events.jsonl", format="tracestore")
    assert store.merge("other").refused == 1 and store.import_files(["a.zip", "events.jsonl"]).refused == 2
    assert not store.select() and LEAK.encode() not in on_disk(store)
    labeller.close(), store.compact(), tracestore.open(redact=["plum"]).import_files("chat.jsonl")
    assert store.import_files("events.jsonl").duplicates == 1
    assert store.merge("other").conflicts == other.select() and LEAK.encode() not in on_disk(store)
    assert store.recover("copy").runs == 1


@pytest.mark.slow
def test_copies_that_differ_are_conflicts_and_two_imports_are_not(store):
    run_id, other = record(store, LEAK), tracestore.open("other")
    engine.archive(store, "a.zip", redact=["plum"])
    other.merge("a.zip"), other.label(run_id, True), other.close()
    store.import_files(IMPORTS / "tau_bench.json")
    imported = other.import_files(shutil.copy(IMPORTS / "tau_bench.json", "renamed.json")).runs
    before, merged = store.digests(), store.merge("other")
    assert (merged.conflicts, merged.extended, merged.duplicates) == ([run_id], 1, imported)
    assert store.digests() == before and store.trace(run_id).scores
    assert f"different copies of 1 run. This store's were kept: {run_id[:10]}" in cli("merge", "a.zip", status=1).stdout
    assert run_id in store.import_files("a.zip").notes[0].text


def test_pruning_removes_a_staged_file_at_once_unless_it_has_a_writer(store, monkeypatch):
    run_id, folder = record(store, LEAK), store.path / "segments"
    killed, live = Segment(folder, staged=True), Segment(folder, staged=True)
    killed.abandon()
    (not_yet_locked := folder / ".new.staged").touch()
    store.prune(run_id)
    assert set(folder.glob(".*.staged")) == {live.path, not_yet_locked}

    def rename(path, target, real=Path.rename):
        assert not is_abandoned(path)
        return real(path, target)

    monkeypatch.setattr(Path, "rename", rename)
    publish(store.path, "copy.jsonl.zst", live.seal().read_bytes())


def test_a_secret_is_found_however_json_escapes_it(store):
    secret = 'p\u00e4ss/"w\\n\U0001f511rd'
    once = json.dumps({"key": secret})
    forms = [
        once,
        once.replace("/", "\\/").replace("00e4", "00E4"),
        json.dumps([json.dumps([once])]),
        f"Got {once[:-2]}",
    ]
    holding = [record(store, form, close=False) for form in forms]
    with store.run() as streamed:
        list(spell(once[8:][::-1]))
    record(store, once.replace("00e4", "00e5"))
    assert store.containing(secret) == [*holding, streamed.id]


@pytest.mark.slow
def test_merging_adds_only_what_is_lacking_and_honours_tombstones(store):
    shared, ours_gone, theirs_gone = record(store), record(store, LEAK), record(store, LEAK)
    other = tracestore.open(shutil.copytree(store.path, "other store"))
    new = record(other)
    other.label(shared, True), other.prune(theirs_gone), other.compact(), store.prune(ours_gone)
    counts = {"runs": 1, "extended": 1, "duplicates": 0, "conflicts": [], "refused": 1, "pruned": 1}
    assert cli_json("merge", "other store") == counts
    assert store.select() == [shared, new] and store.trace(shared).scores and LEAK.encode() not in on_disk(store)
    files = segments(store)
    assert store.merge("other store", store.path).duplicates == 4 and segments(store) == files
    assert "no store or archive" in cli("merge", "other store", "missing", status=2).stderr


@pytest.mark.slow
@settings(max_examples=12 if THOROUGH else 5)
@given(
    st.lists(st.tuples(st.sampled_from(["record", "label", "compact", "prune", "merge"]), st.booleans()), max_size=7)
)
def test_any_history_keeps_exactly_the_runs_that_were_not_pruned(tmp_path_factory, steps):
    stores, expected = [tracestore.open(tmp_path_factory.mktemp("store")) for _ in range(2)], {}
    for action, side in [("record", False), ("merge", True), *steps, ("merge", False)]:
        store, held = stores[side], stores[side].select()
        if action == "record":
            expected |= store.digests([record(store)])
        elif action == "merge":
            store.merge(stores[not side].path)
        elif action == "compact":
            store.compact()
        elif held and action == "label":
            store.label(held[-1], True), store.close()
        elif held:
            store.prune(held[0]), expected.pop(held[0], None)
    assert every_digest(stores[0]) == expected and stores[0].verify().ok


@pytest.mark.slow
def test_recovering_takes_the_sound_frames_and_sets_the_rest_aside(store, monkeypatch):
    monkeypatch.setattr("tracestore.log.segment.FRAME_BYTES", 1500)
    run_ids = [record(store, number, close=False) for number in range(12)]
    store.close()
    before, [path] = store.digests(), segments(store)
    flip(path, path.read_bytes().index(b"\x5b\x2a\x4d\x18", path.stat().st_size // 2) + 20)  # In a link's digest.
    damaged = path.read_bytes()
    result = cli_json("recover", "new", "--salvage", "rest.jsonl", status=1)
    new = tracestore.open("new")
    whole = {key: value for key, value in every_digest(new).items() if key not in result["incomplete"]}
    assert 6 < len(whole) < 12 and whole.items() <= before.items() and new.verify().ok
    assert result["unverified"] == 12 * 4 - result["events"] and path.read_bytes() == damaged
    new.import_files("rest.jsonl")
    assert new.select() == run_ids and new.digests() == before
    with pytest.raises(StoreError, match="tracestore recover"):
        engine.archive(store, "a.zip")
    assert not Path("a.zip").exists()
    assert "not empty" in cli("recover", "new", status=2).stderr
    with pytest.warns(DamageWarning):
        assert list(store.prune(run_ids[0]).left.values()) == ["it is damaged"]
    assert path.read_bytes() == damaged


def test_text_is_found_inside_base64_at_any_offset(store):
    secret = "s3cr?t>>>pa55~word"
    for start in ("", "a", "ab"):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            with store.run() as run:
                run.output(encode(f"{start}{secret}, and more".encode()).decode())
    assert len(store.selection().containing(secret)) == 6
    assert not store.selection().containing(secret.replace("55", "56"))
