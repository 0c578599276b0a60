"""Everything that a shard needs to run cases, wherever it is."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tracestore.engine.bundles.runner.rules import Rules

if TYPE_CHECKING:
    from tracestore.engine.bundles.gcov.reader import Ruler


MEMORY_MB, PROCESSES = 4096, 512


class Isolation(NamedTuple):
    sandbox: bool = True
    memory_mb: int = MEMORY_MB
    processes: int = PROCESSES


class Rig(NamedTuple):
    build: Path
    binary: str
    """Relative to the build."""
    binary_sha256: str
    rules: Rules
    isolation: Isolation
    work: Path | None
    ruler: "Ruler | None" = None
    """A sanitiser build has none."""
    objects: tuple[str, ...] = ()
    prefix_strip: int = 0

    def is_here(self) -> bool:
        try:
            return hashlib.sha256((self.build / self.binary).read_bytes()).hexdigest() == self.binary_sha256
        except OSError:
            return False
