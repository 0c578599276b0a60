"""Which files an import reads, and where. Neither may change what it stores."""

import json
import os
import re
import shutil
import time
from pathlib import Path

import msgspec
import pytest

import tracestore
from support import FIXTURES, IMPORTS, cli, cluster, stored_text
from tracestore.engine.support import import_workers
from tracestore.errors import StoreError
from tracestore.importers import reading, stamps, workers

SECRET = "a-value-with-no-shape-7"


@pytest.fixture
def read(monkeypatch):
    """The names of the files that this process has read since it was last asked."""
    names, real = [], reading.Reader.read
    monkeypatch.setattr(reading.Reader, "read", lambda self, job, *rest: names.append(job) or real(self, job, *rest))
    return lambda: [names.pop(0).path.name for _ in list(names)]


@pytest.fixture
def eager_workers(monkeypatch):
    monkeypatch.setattr(workers, "_WORKER_BYTES_MIN", 1)
    monkeypatch.setattr(workers, "_BATCH_BYTES", 50_000)


def session(name, *texts, **fields):
    """Save a log of Claude Code's. Logs that begin with the same text begin with the same line."""
    lines = [
        {"type": "user", "sessionId": name, "uuid": text, "timestamp": f"2026-03-01T09:00:0{n}Z", **fields}
        | {"parentUuid": texts[n - 1] if n else None, "message": {"role": "user", "content": text}}
        for n, text in enumerate(texts)
    ]
    Path("logs").mkdir(exist_ok=True)
    (path := Path(f"logs/{name}.jsonl")).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def imported(store, path="logs", **options):
    while not all(stamps.stamp_of(file).is_settled() for file in Path(path).rglob("*")):
        time.sleep(0.01)
    return store.import_files(path, **options)


def contents(store):
    """Every event in order, but for the time of its import."""
    store.close()
    return [json.loads(line) | {"imported_at": None} for line in stored_text(store).splitlines()]


def every_format():
    shutil.copytree(FIXTURES / "formats", "logs")
    shutil.copytree(IMPORTS, "logs/more")
    shutil.copytree(IMPORTS, "logs/the same again")
    Path("logs/broken.jsonl").write_text('{"messages": [{"role": "user", "content": "hi"}]}\n{"messages": 1}\n')
    Path("logs/notes.txt").write_text("no trace")
    session("leaky", f"I typed {SECRET}")


def as_data(report):
    return msgspec.structs.replace(report, errors=list(map(str, report.errors)), unchanged=0)


@pytest.mark.slow
def test_the_report_is_the_same_with_receipts_damaged_ones_or_none(store, read):
    every_format()
    first = imported(store)
    assert (first.unchanged, set(read())) == (0, {file.name for file in Path("logs").rglob("*.*")})
    again = imported(store)
    assert (again.runs, again.duplicates) == (0, first.runs + first.duplicates)
    assert again.unchanged > len(read()) > 0
    for spoil in (lambda path: path.write_bytes(b'{"files": [\xff'), Path.unlink):
        spoil(store.path / "imports.json")
        report = imported(store)
        assert (report.unchanged, as_data(report)) == (0, as_data(again))


@pytest.mark.slow
def test_only_a_file_that_is_new_grown_or_rewritten_is_read(store, read):
    paths = [session(name, name) for name in "abc"]
    assert (imported(store).runs, read()) == (3, ["a.jsonl", "b.jsonl", "c.jsonl"])
    assert (imported(store, campaign="other").unchanged, read()) == (3, [])
    session("b", "b", "more"), session("d", "d")
    report = imported(store)
    assert (report.runs, report.revised, report.duplicates, report.files, read()) == (
        2,
        1,
        2,
        4,
        ["b.jsonl", "d.jsonl"],
    )
    before = paths[0].stat()
    os.utime(session("a", "z"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (paths[0].stat().st_size, imported(store).runs, read()) == (before.st_size, 1, ["a.jsonl"])
    assert len(imported(store, format="tau-bench").errors) == 4


def test_a_file_that_could_still_change_unseen_is_read_again(store, read, monkeypatch):
    monkeypatch.setattr(stamps, "_FINE_TICK_NS", 10**12)
    session("a", "a")
    assert [store.import_files("logs").unchanged for _ in range(2)] == [0, 0]


@pytest.mark.slow
def test_a_file_is_read_again_when_one_that_bears_on_it_comes_or_changes(store, read):
    session("fork", "one", "two", "three"), session("other", "else")
    session("agent-1", "look", isSidechain=True, agentId="1")
    imported(store), read()
    session("first", "one", "two")
    Path("logs/agent-1.meta.json").write_text('{"toolUseId": "call"}')
    imported(store)
    assert read() == ["agent-1.jsonl", "agent-1.meta.json", "first.jsonl", "fork.jsonl"]
    assert "three" in [trace.task for trace in store.traces()]
    session("first", "one", "two", "four")
    assert (imported(store).unchanged, read()) == (2, ["first.jsonl", "fork.jsonl"])


@pytest.mark.slow
@pytest.mark.parametrize("keeps_receipts", [False, True])
def test_a_pruned_run_comes_back(store, keeps_receipts):
    session("a", "a")
    imported(store)
    receipts = (path := store.path / "imports.json").read_bytes()
    store.prune(store.select())
    assert not path.exists()
    if keeps_receipts:
        path.write_bytes(receipts)
    assert (imported(store).runs, len(store.select())) == (1, 1)


@pytest.mark.slow
def test_the_part_of_a_run_that_the_log_has_lost_comes_back(store):
    with tracestore.open("other") as other, other.run() as run:
        run.output("done")
    Path("logs").mkdir()
    for n, line in enumerate(lines := stored_text(other).splitlines()):
        Path(f"logs/{n}.jsonl").write_text(line)
        assert imported(store).unchanged == n
    max((store.path / "segments").iterdir()).unlink()
    assert (imported(store).revised, len(store.trace(run.id).events)) == (1, len(lines))


def test_receipts_hold_nothing_that_is_redacted():
    session("customer-17", "a")
    store = tracestore.open("private", redact=[r"customer-\d+"])
    assert imported(store).runs == 1
    assert not any(b"customer-17" in path.read_bytes() for path in store.path.glob("*.json"))


@pytest.mark.slow
def test_workers_store_what_one_process_does(store, read, eager_workers):
    every_format()
    alone = tracestore.open("alone")
    store.redactor.learn(SECRET), alone.redactor.learn(SECRET)
    told = []
    report = imported(store, parallel=2, progress=lambda label, done, total: told.append(done))
    assert (read(), told[:3]) == ([], [0, 1, 2])
    assert as_data(report) == as_data(imported(alone, parallel=1))
    assert (contents(store), store.select()) == (contents(alone), alone.select())
    assert SECRET not in stored_text(store)
    assert imported(store).unchanged == imported(alone).unchanged > 0


@pytest.mark.slow
def test_a_worker_that_dies_leaves_the_store_as_it_was(store, eager_workers, monkeypatch):
    def run(self, jobs, real=import_workers._Worker.run):
        if jobs[-1].path.name == "z.jsonl":
            self.interrupt()
        return real(self, jobs)

    monkeypatch.setattr(import_workers._Worker, "run", run)
    for name in "abcdefz":
        session(name, name)
    with pytest.raises(StoreError, match="ended with status -9"):
        imported(store, parallel=2)
    assert not [*(store.path / "segments").iterdir(), *store.path.glob("*.json")]


@pytest.mark.slow
def test_a_cluster_stores_what_one_process_does_and_is_told_no_secret(store, read, eager_workers, monkeypatch):
    every_format()
    with cluster() as (address, _):
        monkeypatch.setenv("SHOP_PASSWORD", SECRET)
        assert imported(store, scheduler=address).runs
    assert set(read()) == {"broken.jsonl", "leaky.jsonl"}
    imported(alone := tracestore.open("alone"))
    assert len({re.sub(r":[0-9a-f]{12}]", "", str(contents(one))) for one in (store, alone)}) == 1  # Keys may differ.
    assert SECRET not in stored_text(store)


def test_the_command_shows_no_progress_but_on_a_terminal(store):
    session("a", "a")
    imported(store)
    done = cli("import", "logs")
    assert (done.stderr, "1 file had not changed" in done.stdout) == ("", True)
