"""Workers on a Dask cluster. Each writes segments of its own and sends them back, so no file system need be shared."""

import contextlib
import tempfile
import threading
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tracestore.engine.campaigns.jobs import Assignment, Job, Outcome
from tracestore.engine.campaigns.source_files import digest
from tracestore.engine.campaigns.workers import Worker
from tracestore.engine.scenarios.setting import Setting
from tracestore.engine.support.cluster import Cluster
from tracestore.log.layout import SEGMENTS
from tracestore.log.writer import publish

_local = threading.local()

_Batch = tuple[list[Outcome], dict[str, bytes]]


class ClusterWorkers:
    batch_s = 1.0  # Each batch is a segment.

    def __init__(self, store: Path, address: str, files: dict[str, bytes]) -> None:
        self._store, self._files, self._cluster = store, files, Cluster(address)
        self.width = self._cluster.width

    def submit(self, assignment: Assignment, jobs: list[Job]) -> "Future[list[Outcome]]":
        return self._cluster.submit(partial(_run, assignment, jobs, self._files), self._arrive)

    def _arrive(self, batch: _Batch) -> list[Outcome]:
        for name, content in batch[1].items():
            publish(self._store, Path(name).name, content)
        return batch[0]

    def close(self) -> None:
        self._cluster.close()


def _run(assignment: Assignment, jobs: list[Job], files: dict[str, bytes]) -> _Batch:
    setting = assignment.setting
    if getattr(_local, "setting", None) != setting:  # Another campaign's modules must not linger.
        if hasattr(_local, "worker"):
            _local.worker.close()
        _local.folder = tempfile.TemporaryDirectory(prefix="tracestore-")
        _local.worker = Worker(Path(_local.folder.name), seals=True)
        _local.setting, _local.here = setting, _brought_here(setting, files, Path(_local.folder.name))
    outcomes = _local.worker.run(replace(assignment, setting=_local.here), jobs)
    segments = {}
    for path in Path(_local.folder.name, SEGMENTS).iterdir():
        segments[path.name] = path.read_bytes()
        path.unlink()
    return outcomes, segments


def _brought_here(setting: Setting, files: dict[str, bytes], scratch: Path) -> Setting:
    """Unless this machine has the same files in the same places, they are laid out under `scratch`."""
    with contextlib.suppress(OSError):
        if Path(setting.cwd).is_dir() and digest(Path(name).read_bytes() for name in files) == setting.digest:
            return setting

    def moved(name: Any) -> Any:
        return f"{scratch}/files{name}" if name in files or name == setting.cwd else name

    Path(moved(setting.cwd)).mkdir(parents=True)
    for name, content in files.items():
        (path := Path(moved(name))).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    paths = {name: moved(getattr(setting, name)) for name in ("target", "spec", "cwd")}
    return replace(setting, command=list(map(moved, setting.command)), **paths)
