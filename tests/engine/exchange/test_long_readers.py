"""What reads a whole store outlasts a compaction, and what we write passes our own limits."""

import pytest

import tracestore
from tracestore import engine
from tracestore.files import reading
from tracestore.log import reader


def record(store, text="Done.", times=3):
    for _ in range(times):
        with store.run() as run:
            run.output(text)
        store.close()


READERS = {
    "archive": lambda store: engine.archive(store, "a.zip").runs,
    "export": lambda store: engine.export(store, "a.jsonl").runs,
    "verify": lambda store: store.verify().events // 3,
    "merge": lambda store: tracestore.open("other").merge(store.path).runs,
    "stream": lambda store: len([list(one) for one in [store.stream(run_id) for run_id in store.select()]]),
}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "opening"), [*((name, 2) for name in READERS), ("archive", 5)])
def test_a_compaction_in_the_middle_changes_nothing(name, opening, store, monkeypatch):
    record(store)
    store.select()
    real, opened = reader.open_segment, []

    def compacting(folder, segment_id):
        opened.append(segment_id)
        if len(opened) == opening:
            assert tracestore.open(store.path).compact().replaced == 3
        return real(folder, segment_id)

    monkeypatch.setattr(reader, "open_segment", compacting)
    assert READERS[name](store) == 3 and len(opened) > opening


@pytest.mark.slow
def test_repetitive_runs_do_not_make_a_bomb(store, monkeypatch):
    monkeypatch.setattr(reading, "EVENT_BYTES_MAX", 1000)
    record(store, " " * 700_000, times=2)
    engine.archive(store, "a.zip")
    assert tracestore.open("a.zip").digests() == store.digests()
    for name in ("a.jsonl.gz", "a.jsonl.zst"):
        engine.export(store, name)
        assert tracestore.open(f"from-{name}").import_files(name).runs == 2
