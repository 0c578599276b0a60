"""Where the processes of one driven run meet: a private, temporary folder.

It tells each process which run to join, and holds the flags by which they agree on who answered what. It holds no
fact that the log lacks.
"""

import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from tracestore.capture import install
from tracestore.engine.running.replay.plan import Plan
from tracestore.engine.running.surroundings import SupervisorsLog, Surroundings
from tracestore.errors import InputError, StoreError
from tracestore.events import Error, RunStarted, ScenarioGiven
from tracestore.log.runs import marked_lines
from tracestore.log.writer import Copies, Log, LogWriter
from tracestore.recording.journal import Journal
from tracestore.recording.run import Joined, Run
from tracestore.recording.scope import Scope
from tracestore.recording.settings import Capture
from tracestore.recording.sources import Source
from tracestore.recording.surroundings import Reach
from tracestore.values.redaction import Redactor

if TYPE_CHECKING:
    from tracestore.engine.running.oversight.policy import Policy
    from tracestore.engine.running.replay.recording_map import RecordingMap
    from tracestore.engine.running.sources.meter import Meter
    from tracestore.store import Store
    from tracestore.traces import Trace

STOPPED = "stopped"
ABORTED = "aborted"
"""By a decision on a held call."""

INNER_FOLDER = Path("/dev/.tracestore")
"""Where the folder is in a sandbox, out of the way of a command that clears the temporary folder."""

Pattern = tuple[str, int]
"""A regular expression's text and flags."""


class Oversight(msgspec.Struct):
    policy: Any
    """In plain form."""
    agent: str | None
    level: int | None
    file: str | None = None
    """Where it is, if it is Python."""


class Setup(msgspec.Struct):
    store: str
    run_id: str
    capture: Capture
    patterns: list[Pattern] | None
    """Redacted beside the built-in ones. With None, nothing is."""
    campaign: str | None = None
    plan: Plan | None = None
    """Only a replay or a fork has one."""
    given: ScenarioGiven | None = None
    """Only a campaign's run has one, and its replays and forks."""
    reuse: Plan | None = None
    """While a scenario is shrunk, what may go live when the recordings have no answer."""
    oversight: Oversight | None = None
    reach: Reach | None = None
    """What it may connect to, if not anything."""
    sandbox: str | None = None
    """The kind that its command runs in."""
    may_hold_calls: bool = False
    """A policy may ask a reviewer."""


def patterns_of(store: "Store") -> list[Pattern] | None:
    return None if store.patterns is None else [(pattern.pattern, int(pattern.flags)) for pattern in store.patterns]


def mark_of(run_id: str) -> str:
    """What the ids of a driven run's segments end with."""
    return f"-{run_id[:8]}"


def redactor_for(patterns: list[Pattern] | None) -> Redactor | None:
    return None if patterns is None else Redactor(re.compile(*pattern) for pattern in patterns)


class RunSlot(NamedTuple):
    """A run's place in the whole, which is all that another process needs to join it."""

    run_id: str
    recorded_id: str | None = None
    """In a replay, the run that answers its calls."""
    is_bystander: bool = False
    """It is replayed only so that the program reaches another run, and is neither logged nor judged."""


class Session:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.setup = setup = msgspec.json.decode((folder / "setup.json").read_bytes(), type=Setup)
        self.inner_folder = INNER_FOLDER if setup.sandbox else folder
        """The folder as the command sees it."""
        self.is_inside = folder == INNER_FOLDER
        self.is_of_block = False
        """The run is of code in this very process, which no supervisor has given an invitation to pass on."""
        self._mark = mark_of(setup.run_id)
        self._flags = f"{folder}{os.sep}flag-"
        self.log = LogWriter(Path(setup.store), self._mark)
        self._redactors: dict[tuple[re.Pattern[str], ...], Redactor] = {}
        install(setup.capture)

    @classmethod
    def create(cls, setup: Setup, recordings: bytes = b"") -> "Session":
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
        self.log.close()
        self.surroundings.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def claim(self, flag: str) -> bool:
        """Raise a flag. True for the one thread, in any process, that was first to."""
        try:
            os.close(os.open(self._flags + flag, os.O_CREAT | os.O_EXCL | os.O_WRONLY))
        except (FileExistsError, FileNotFoundError):
            return False
        return True

    def has(self, flag: str) -> bool:
        return os.access(self._flags + flag, os.F_OK)

    @cached_property
    def surroundings(self) -> Surroundings:
        return Surroundings(self)

    @cached_property
    def recording_map(self) -> "RecordingMap":
        from tracestore.engine.running.replay.recording_map import (
            RecordingMap,  # A process that only records has no use for it.
        )

        return RecordingMap(self)

    @cached_property
    def meter(self) -> "Meter | None":
        if (given := self.setup.given) is None:
            return None
        from tracestore.engine.running.sources.meter import Meter, SharedLedger
        from tracestore.engine.scenarios.scenario import from_plain
        from tracestore.engine.scenarios.setting import setting_of

        return Meter(from_plain(given.scenario), setting_of(given).prices, SharedLedger(self.folder / "spent.json"))

    def ending(self, reason: str, error: Error | None, exit_status: int | None) -> tuple[Any, ...]:
        """The arguments of `Run.finish`."""
        if self.has(ABORTED):
            reason, error = "aborted", None
        return self.meter.ending(reason, error, exit_status) if self.meter else (reason, error, exit_status)

    @property
    def is_stopped(self) -> bool:
        return self.has(STOPPED) or self.has(ABORTED) or bool(self.meter and self.meter.is_stopped)

    @property
    def recordings(self) -> bytes:
        """As `replaying.packing` packs them."""
        return (self.folder / "recordings.jsonl").read_bytes()

    @property
    def top(self) -> RunSlot:
        return RunSlot(self.setup.run_id, self.setup.plan.run_id if self.setup.plan else None)

    def run(self, slot: RunSlot, start: RunStarted | None = None, own: Run | None = None) -> Run:
        """The run in `slot`, to begin with `start` or else to join. `own` is the one that the agent asked for."""
        journal = self.journal(slot, own)
        replaying: list[Source] = self.recording_map.sources(slot, is_opened=own is not None) if self.setup.plan else []
        sources = (*replaying[:2], *(own.sources if own else ()), *self._authority(own), *self._world, *replaying[2:])
        capture = (own and own.capture) or self.setup.capture
        return Run(journal, sources, start, capture, ChildRunFactory(self, slot), self.meter, self.surroundings)

    def journal(self, slot: RunSlot, own: Run | None = None) -> Journal:
        return Journal(self._log_for(slot, own), self._redactor(own), slot.run_id, forgiving=True)

    def begin(self, run: Run, outer: Scope | None = None) -> None:
        run.begin(outer)
        if given := self.setup.given:
            run.journal.write(ScenarioGiven(scenario=given.scenario, setting=given.setting))

    def _authority(self, own: Run | None) -> list[Source]:
        start = own.start if own else None
        if (oversight := self.setup.oversight) is None or (start and start.policy == oversight.policy):
            return []
        from tracestore.engine.running.oversight.authority import Authority, declared_in

        level = oversight.level if oversight.level is not None else declared_in(start)
        return [Authority(self._policy, self.log.store, (start and start.agent) or oversight.agent, level, self)]

    @cached_property
    def _policy(self) -> "Policy":
        from tracestore.engine.running.oversight.policy_files import joining_policy

        assert self.setup.oversight is not None
        return joining_policy(self.setup.oversight.policy, self.setup.oversight.file)

    @cached_property
    def _world(self) -> tuple[Source, ...]:
        if self.meter is None:
            return ()
        from tracestore.engine.running.replay.reuse import Reuse
        from tracestore.engine.running.sources.world import sources_of

        reuse = self.setup.reuse and Reuse(self.recordings, self.setup.reuse, self.meter, self._redactor(None))
        return (*sources_of(self.meter), *([reuse] if reuse else []))

    def traces(self) -> list["Trace"]:
        """The runs that were logged here, oldest first. This spares a short command the index."""
        from tracestore.traces import Trace

        traces = map(Trace.from_lines, marked_lines(self.log.store, [self._mark]).values())
        return sorted(traces, key=lambda trace: trace.events[0].clock)

    def _log_for(self, slot: RunSlot, own: Run | None) -> Log:
        if slot.is_bystander:
            return Copies()
        # An agent that opened a store of its own will look for its run there.
        theirs = own and own.journal.log
        if self.is_inside:
            return Copies((SupervisorsLog(self), theirs)) if isinstance(theirs, LogWriter) else SupervisorsLog(self)
        is_elsewhere = isinstance(theirs, LogWriter) and theirs.store.resolve() != self.log.store.resolve()
        return Copies((self.log, theirs)) if theirs and is_elsewhere else self.log

    def _redactor(self, own: Run | None) -> Redactor | None:
        theirs = own.journal.redactor if own else None
        if self.setup.patterns is None:
            return theirs
        patterns = (*(re.compile(*pattern) for pattern in self.setup.patterns), *(theirs.patterns if theirs else ()))
        if patterns not in self._redactors:
            self._redactors[patterns] = Redactor(patterns)
        return self._redactors[patterns]


@dataclass(frozen=True)
class ChildRunFactory:
    """Makes each `store.run` inside a driven run a part of it."""

    session: Session
    slot: RunSlot

    def __call__(self, own: Run) -> Run:
        assert own.start is not None
        setup = self.session.setup
        start = replace(own.start, campaign=own.start.campaign or setup.campaign)
        if setup.given:  # A scenario is judged by one run, so that has to hold all the calls.
            joined = self.session.run(self.slot, None, own)
            return Joined(joined, joined.sources)
        if setup.plan:
            return self.session.recording_map.nest(self.slot, start, own)
        return self.session.run(RunSlot(own.id), start, own)


@cache
def attach(folder: Path) -> Session:
    if hasattr(os, "getuid") and folder.stat().st_uid != os.getuid():
        raise StoreError(f"{folder} belongs to another user")
    return Session(folder)
