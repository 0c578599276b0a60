"""What the user lets a run do and spend when it is run again."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tracestore.arguments import StrPath, VolatileRule

Files = Literal["current", "recorded"]


class SandboxOptions(NamedTuple):
    """What the user asks of the sandbox, in all that runs a recorded command again."""

    sandbox: bool = True
    """With False, it runs on the real files."""
    keep: StrPath | None = None
    """A new folder, in which to save the sandbox's copy as the run left it."""
    files: Files = "current"
    """`current` is today's files with the run's changes undone. `recorded` is all files as the run found them."""


class Permissions(NamedTuple):
    """By default no real tool runs, no host but the model's is reached, and a command runs in a sandbox."""

    allow: Sequence[str] = ()
    """Tools that may really act when the recording has no equal call."""
    live_tools: bool = False
    """Every tool may."""
    rerun: Sequence[str] = ()
    """Tools whose body always runs."""
    in_sandbox: Sequence[str] = ()
    """Captured tools that run inside the sandbox where the recording cannot answer."""
    network: Sequence[str] = ()
    """Hosts that connections which nothing captures may reach."""
    sandbox: SandboxOptions = SandboxOptions()
    volatile: Sequence[VolatileRule] = ()
    """Fields and text in which a call may differ from the recorded call that answers it."""
    max_live_calls: int | None = None
    """The most calls to models and real tools. In an experiment, this is for all its attempts together."""
    deadline_s: float | None = None
    """The real time that each run may take."""

    def lets_run(self, tool: str) -> bool:
        return self.live_tools or tool in self.allow
