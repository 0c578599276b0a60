"""What is asked of a sandbox, and what a run is then confined by."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from tracestore.engine.running.replay.permissions import Files
from tracestore.engine.running.session import SessionSetup
from tracestore.recording.surroundings import Reach


class Sandboxing(msgspec.Struct, frozen=True):
    """The sandbox that has been chosen for a run."""

    kind: Literal["closed", "open"] = "closed"
    """In an open one only the run's own folders are copies, so that tools can really act."""
    histories: bytes = b""
    """What the recording did to its folder, as `workspace.history` packs it."""
    recorded_cwd: bytes | None = None
    files: Files = "current"
    keep: bytes | None = None
    shielded: Sequence[bytes] = ()
    """In an open one, files outside the folder that the program writes to itself. No tool was allowed to."""


class Confinement(msgspec.Struct, frozen=True):
    """A run's sandbox, if any, and what it may connect to."""

    sandbox: Sandboxing | None = None
    reach: Reach | None = None
    warnings: Sequence[str] = ()

    @property
    def is_closed(self) -> bool:
        return self.sandbox is not None and self.sandbox.kind == "closed"

    def without_keeping(self) -> "Confinement":
        return replace(self, sandbox=self.sandbox and replace(self.sandbox, keep=None))

    def apply_to(self, setup: SessionSetup) -> None:
        setup.reach, setup.sandbox = self.reach, self.sandbox.kind if self.sandbox else None


FREE = Confinement()
