"""What watching a large repository adds to a recording, and what the sandbox adds to a replay."""

import contextlib
import os
import random
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import tracestore
from benchmarks.measure import Ratio, best, run
from tracestore import engine
from tracestore.engine.running.drivers import record
from tracestore.engine.running.subprocess.supervisor import AgentCommand

_FILES, _STEPS, _CHANGED = 20_000, 50, 5
_AGENT = f"""
import tracestore

@tracestore.tool
def edit(path, line):
    with open(path, "a") as file:
        print(line, file=file)

for step in range({_STEPS}):
    edit(f"package{{step % {_CHANGED}}}/module0/file0.py", f"step = {{step}}")
"""


def files(scratch: Path) -> Iterator[Ratio]:
    folder = _repository(scratch / "repository")
    with contextlib.chdir(folder):
        yield from _watching(scratch)
        yield from _sandbox(scratch, folder)


def _repository(folder: Path) -> Path:
    """Files of about 3 kB, twenty to a folder."""
    chance = random.Random(0)
    for number in range(_FILES):
        path = folder / f"package{number // 400}" / f"module{number // 20 % 20}" / f"file{number % 20}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            "".join(f"value_{line} = {chance.getrandbits(64)}\n" for line in range(chance.randint(20, 180)))
        )
    (folder / "agent.py").write_text(_AGENT)
    git = ["git", "-C", folder, "-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"], ["repack", "-adq"]):
        run(*git, *words)
    return folder


def _record(store: tracestore.Store, *, is_watched: bool) -> None:
    def program(*given: object) -> AgentCommand:
        return AgentCommand(*given, is_watched=is_watched)

    with mock.patch.object(record, "AgentCommand", program):
        [recording] = engine.record_command(store, [sys.executable, "agent.py"])
    assert len(recording.trace.file_changes) == (_STEPS if is_watched else 0) and not recording.trace.gaps


def _watching(scratch: Path) -> Iterator[Ratio]:
    watched, bare = tracestore.open(scratch / "watched"), tracestore.open(scratch / "bare")
    contenders = [lambda: _record(watched, is_watched=True), lambda: _record(bare, is_watched=False)]
    with_s, without_s, status_s = best([*contenders, lambda: run("git", "status")], repeats=5)
    added_ms = (with_s - without_s) / _STEPS * 1000
    yield Ratio("watching 20,000 files, for each of 50 steps / git status", added_ms, status_s * 1000, "ms", 2)
    sizes = [sum(path.stat().st_size for path in (store.path / "segments").iterdir()) / 5 for store in (watched, bare)]
    yield Ratio("what watching adds to the log / 1 MB", (sizes[0] - sizes[1]) / 1000, 1000, "kB", 1)


def _sandbox(scratch: Path, folder: Path) -> Iterator[Ratio]:
    store = tracestore.open(scratch / "watched")
    (old := scratch / "old").mkdir()
    (old / "bwrap").write_text(f'#!/bin/sh\ncase "$*" in *overlay*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"\n')
    (old / "bwrap").chmod(0o755)
    copies = iter(range(100))

    def replay(*, sandbox: bool = True, path: str = os.environ["PATH"]) -> None:
        with mock.patch.dict(os.environ, PATH=path):
            assert engine.replay_command(store, "last", sandbox=sandbox).ok

    bare_s, overlay_s, cp_s, copy_s = best(
        [
            lambda: replay(sandbox=False),
            replay,
            lambda: run("cp", "-a", folder, scratch / f"copy{next(copies)}"),
            lambda: replay(path=f"{old}{os.pathsep}{os.environ['PATH']}"),
        ],
        repeats=3,
    )
    yield Ratio("what the sandbox adds, with overlays / cp -a", (overlay_s - bare_s) * 1000, cp_s * 1000, "ms", 0.5)
    yield Ratio("what the sandbox adds, without / cp -a", (copy_s - bare_s) * 1000, cp_s * 1000, "ms", 1)
