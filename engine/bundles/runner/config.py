"""What the user asks of a replay, and everything that a shard needs to run cases, wherever it is.

Each shard's process imports this, so it loads no pydantic. `builds` makes a `ShardConfig` from the options.
"""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tracestore.arguments import StrPath
from tracestore.engine.bundles.format.profiles import ReplayRules
from tracestore.engine.bundles.runner.executor.messages import CaseLaunch, Entry

if TYPE_CHECKING:
    from tracestore.engine.bundles.format.models import Case
    from tracestore.engine.bundles.gcov.reader import CoverageReader

MEMORY_MB, PROCESSES = 4096, 512

OnProgress = Callable[[str, int, int], None]
"""A function that is told what is being done, how many are done, and how many there are."""


class Isolation(NamedTuple):
    """Whether cases run in a sandbox, and the caps that it puts on each."""

    sandbox: bool = True
    memory_mb: int = MEMORY_MB
    processes: int = PROCESSES


@dataclass(frozen=True, kw_only=True)
class BundleOptions:
    """How to run a bundle's cases. A replay, a sanitiser pass and shrinking each set the options that they take."""

    # The program and its build.
    program: StrPath | None = None
    build: StrPath | None = None
    compile_root: StrPath | None = None
    lcov: bool = False

    # How one case runs.
    rules: ReplayRules
    isolation: Isolation
    work: StrPath | None = None

    # How cases are shared out.
    workers: int | None = None
    shard_mode: str | None = None
    scheduler: str | None = None

    # What is run and logged.
    strict: bool = False
    campaign: str | None = None
    resume: bool = True
    progress: OnProgress | None = None


class ShardConfig(NamedTuple):
    """A checked build, and how its cases are run. It is pickled for shards in other processes."""

    build: Path
    binary: str
    """Its path, relative to the build."""
    digests: dict[str, str]
    rules: ReplayRules
    isolation: Isolation
    work: Path | None
    reader: "CoverageReader | None" = None
    """None for a sanitiser build."""
    objects: tuple[str, ...] = ()
    prefix_strip: int = 0

    def is_here(self) -> bool:
        """Whether this machine has the same binary at the same path."""
        try:
            content = (self.build / self.binary).read_bytes()
        except OSError:
            return False
        return hashlib.sha256(content).hexdigest() == self.digests["binary_sha256"]

    def launch(self, case: "Case", blobs: Mapping[str, bytes]) -> CaseLaunch:
        """A case with its inputs, as the executor takes it."""
        entries: list[Entry] = []
        for entry in case.files:
            content = blobs[entry.blob] if entry.blob else entry.target
            entries.append((entry.path, entry.kind, content or b"", entry.mode or 0, (entry.atime, entry.mtime)))
        wall_s, cpu_s = self.rules.deadlines_s(case)
        return CaseLaunch(
            arguments=list(case.argv),
            variables=self.rules.locale(case) | {name.encode(): value for name, value in case.env.items()},
            cwd=case.cwd,
            entries=entries,
            stdin=blobs[case.stdin] if case.stdin else None,
            stdin_kind=_stdin_kind(case),
            stdin_times=(case.stdin_atime, case.stdin_mtime),
            wall_s=wall_s,
            cpu_s=cpu_s,
            cpu_is_clock=self.rules.clock == "cpu",
        )


def _stdin_kind(case: "Case") -> str:
    if case.stdin_tty:
        return "tty"
    return "pipe" if case.stdin_pipe else "file"
