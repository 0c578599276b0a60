"""The session: a private, temporary folder in which the processes of one driven run meet.

It holds their setup, and the flags by which they agree on who answered what. It holds no fact that the log lacks.
"""

import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from tracestore.engine.running.plan import Plan
from tracestore.errors import InputError, StoreError
from tracestore.events import ScenarioGiven
from tracestore.log import roll
from tracestore.recording.settings import Capture
from tracestore.recording.surroundings import Reach
from tracestore.values.redaction.placeholders import placeholder_key

FLAG_PREFIX = "flag-"
"""A flag is a file in the folder, with this before its name."""
STOPPED = "stopped"
"""The flag of a replay that has stopped its agent."""
ABORTED = "aborted"
"""The flag of a run that a decision on a held call has ended."""
MCP_WRAPPER = "mcp-wrapper"
"""The flag of a run in which one of our own MCP servers takes part."""
PROXIED_CALL = "proxied-call"
"""The flag of a run in which the proxy has seen a model call."""
SERVING, ASKED_FROM_OUTSIDE, ASKED_BY_COMMAND = "serving", "asked-from-outside", "asked-by-command"
"""The flags of a command that runs a server in a main thread, and of who has sent requests to its servers."""
PLAYING, PLAYED = "playing", "played"
"""The flags of a replay whose server is being handed the recorded requests, and whose server is to be stopped."""

INNER_FOLDER = Path("/dev/.tracestore")
"""Where the folder is in a sandbox, out of the way of a command that clears the temporary folder."""

Pattern = tuple[str, int]
"""A regular expression's text and flags."""


def approved_flag(run_id: str, call_id: str) -> str:
    """The flag of a call that its recording or a fork has approved, so that a wrapper's policy is not asked again."""
    return f"{run_id}-{call_id}-approved"


class Oversight(msgspec.Struct):
    """The policy that governs all of a command's runs."""

    policy: Any
    """The policy in plain form."""
    agent: str | None
    level: int | None
    file: str | None = None
    """The policy's file, if it is Python."""
    ends_at: float | None = None
    """When the run reaches its deadline, in seconds since the epoch."""


class SessionSetup(msgspec.Struct):
    """All that a process needs to know to take part in a session."""

    store: str
    run_id: str
    capture: Capture
    patterns: list[Pattern] | None
    """What is redacted beside the built-in patterns. With None, nothing is."""
    campaign: str | None = None
    plan: Plan | None = None
    """What to replay or fork."""
    given: ScenarioGiven | None = None
    """The scenario, in a campaign's run and in its replays and forks."""
    reuse: Plan | None = None
    """While a scenario is shrunk, what may go live when the recordings have no answer."""
    oversight: Oversight | None = None
    reach: Reach | None = None
    """What the run may connect to. With None, anything."""
    sandbox: str | None = None
    """The kind of sandbox that the command runs in."""
    may_hold_calls: bool = False
    """Whether a policy may ask a reviewer."""
    reads_from: str | None = None
    """The agent's folder, if each process is to note the files that it reads."""
    agent: str | None = None
    tags: Any = None
    """This and `agent` are the command's, for the runs of a server's requests."""
    placeholder_key: bytes = msgspec.field(default_factory=placeholder_key)
    """All processes need the same one, and those in a sandbox or with another home cannot read the user's."""


class RunSlot(NamedTuple):
    """A run's place in the whole, which is all that another process needs to join it."""

    run_id: str
    recorded_id: str | None = None
    """In a replay, the run that answers its calls."""
    is_bystander: bool = False
    """It is replayed only so that the program reaches another run, and is neither logged nor judged."""


class Session:
    """One process's handle on the folder. The driver gets one from `create`, and other processes from `attach`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.setup = setup = msgspec.json.decode((folder / "setup.json").read_bytes(), type=SessionSetup)
        self.inner_folder = INNER_FOLDER if setup.sandbox else folder
        """The folder as the command sees it."""
        self.is_inside = folder == INNER_FOLDER
        """Whether this process is in the sandbox."""
        self.is_of_block = False
        """Whether the run is of code in this very process, which no supervisor has given an invitation to pass on."""
        self.parts: dict[type[SessionPart], Any] = {}
        self._flags = f"{folder}{os.sep}{FLAG_PREFIX}"

    @classmethod
    def create(cls, setup: SessionSetup, recordings: bytes = b"") -> "Session":
        import tempfile  # Every joined process loads this module, and only a driver makes or closes a session.

        try:
            folder = Path(tempfile.mkdtemp(prefix="tracestore-"))
            (folder / "setup.json").write_bytes(msgspec.json.encode(setup))
            (folder / "recordings.jsonl").write_bytes(recordings)
        except OSError as error:
            raise StoreError(f"cannot write to the temporary folder: {error.strerror}") from None
        except UnicodeEncodeError as error:
            raise InputError(f"{error.object!r} is not valid UTF-8") from None
        return cls(folder)

    def __reduce__(self) -> tuple[Any, ...]:
        return attach, (self.folder,)

    def close(self) -> None:
        import shutil

        for part in list(self.parts.values()):
            part.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def claim(self, flag: str) -> bool:
        """Raise a flag. True for the one thread, in any process, that was first to."""
        try:
            os.close(os.open(self._flags + flag, os.O_CREAT | os.O_EXCL | os.O_WRONLY))
        except (FileExistsError, FileNotFoundError):
            return False
        except OSError:  # The disk is full. The agent goes on, though its processes may no longer agree.
            roll.void(self.roll_path(self.setup.run_id))
        return True

    def roll_path(self, run_id: str) -> str:
        """Where the writers of one of its runs are counted. `sitecustomize` knows these names too."""
        return f"{self.folder}{os.sep}roll" + ("" if run_id == self.setup.run_id else f"-{run_id}")

    def has(self, flag: str) -> bool:
        return os.access(self._flags + flag, os.F_OK)

    @property
    def recordings(self) -> bytes:
        """The runs that answer calls, as `replay.packed_runs` packs them."""
        return (self.folder / "recordings.jsonl").read_bytes()

    @property
    def top(self) -> RunSlot:
        """The slot of the run that the driver begins and ends."""
        return RunSlot(self.setup.run_id, self.setup.plan.run_id if self.setup.plan else None)


@cache
def attach(folder: Path) -> Session:
    """This process's handle on a session that another has created."""
    if hasattr(os, "getuid") and folder.stat().st_uid != os.getuid():
        raise StoreError(f"{folder} belongs to another user")
    return Session(folder)


class SessionPart:
    """The base of what each process has one of for a session. Sent to another process, it becomes that one's own."""

    def __init__(self, session: Session) -> None:
        self.session = session

    @classmethod
    def of(cls, session: Session) -> Self:
        part: Self = session.parts.get(cls) or session.parts.setdefault(cls, cls(session))
        return part

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (self.session,)

    def close(self) -> None:
        """Let go of what is open. The session calls this as it closes."""
