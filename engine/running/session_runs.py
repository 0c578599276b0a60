"""Open a session's runs in this process, each with the modes that the setup calls for.

Every recorded process imports this module, so what only some modes need is imported when one of them is used.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tracestore.capture import install
from tracestore.engine.running import modes
from tracestore.engine.running.session import ABORTED, STOPPED, RunSlot, Session, SessionPart
from tracestore.engine.running.session_log import SessionLog
from tracestore.engine.running.surroundings import SessionSurroundings
from tracestore.events import RunStarted
from tracestore.recording.run import Joined, Run
from tracestore.recording.sources import Source

if TYPE_CHECKING:
    from tracestore.engine.running.oversight.policy import Policy
    from tracestore.engine.running.sources.meter import Meter


class SessionRuns(SessionPart):
    """Opens runs, and holds what all those of one process share."""

    def open(self, slot: RunSlot, start: RunStarted | None = None, own: Run | None = None) -> Run:
        """The run in `slot`, to begin with `start` or else to join. `own` is the one that the agent asked for."""
        session = self.session
        install(capture := session.setup.capture)
        if own and own.capture:
            capture = replace(own.capture, _revision=capture.revision)
        return Run(
            SessionLog.of(session).journal(slot, own),
            self._chain(slot, own),
            start,
            capture=capture,
            nest=ChildRunFactory(session, slot),
            meter=self.meter,
            surroundings=SessionSurroundings.of(session),
        )

    @cached_property
    def meter(self) -> "Meter | None":
        """What keeps all the session's processes within the scenario's budgets, if there is a scenario."""
        if (given := self.session.setup.given) is None:
            return None
        from tracestore.engine.running.sources.meter import Meter, SharedLedger
        from tracestore.engine.scenarios.scenario import from_plain
        from tracestore.engine.scenarios.setting import setting_of

        ledger = SharedLedger(self.session.folder / "spent.json")
        return Meter(from_plain(given.scenario), setting_of(given).prices, ledger)

    @property
    def is_stopped(self) -> bool:
        """Whether a replay, a reviewer or a budget has told the agent to stop."""
        return self.session.has(STOPPED) or self.session.has(ABORTED) or bool(self.meter and self.meter.is_stopped)

    def _chain(self, slot: RunSlot, own: Run | None) -> modes.Chain:
        chain = modes.record(own.sources if own else ())
        if authority := self._authority(own.start if own else None):
            chain = modes.governed(chain, authority)
        if self.meter:
            chain = modes.scenario(chain, self.meter)
        if self._reuse:
            chain = modes.shrink(chain, self._reuse)
        if self.session.setup.plan is None:
            return chain
        from tracestore.engine.running.replay.recording_map import RecordingMap

        sources = RecordingMap.of(self.session).sources(slot, is_opened=own is not None)
        if slot.is_bystander:
            return modes.bystander(chain, sources.recorded)
        if sources.changes:
            return modes.fork(chain, sources.recorded, sources.changes, sources.live)
        return modes.replay(chain, sources.recorded, sources.live)

    def _authority(self, start: RunStarted | None) -> Source | None:
        """The command's policy as a source, unless the run that the agent asked for has that very policy already."""
        setup = self.session.setup
        if (oversight := setup.oversight) is None or (start and start.policy == oversight.policy):
            return None
        from tracestore.engine.running.oversight.authority import Authority, declared_in

        agent = (start and start.agent) or oversight.agent
        level = oversight.level if oversight.level is not None else declared_in(start)
        return Authority(self._policy, Path(setup.store), agent, level, self.session, oversight.ends_at)

    @cached_property
    def _policy(self) -> "Policy":
        from tracestore.engine.running.oversight.policy_files import joining_policy

        oversight = self.session.setup.oversight
        assert oversight is not None
        return joining_policy(oversight.policy, oversight.file)

    @cached_property
    def _reuse(self) -> Source | None:
        if self.meter is None or (plan := self.session.setup.reuse) is None:
            return None
        from tracestore.engine.running.replay.reuse import Reuse

        return Reuse(self.session.recordings, plan, self.meter, SessionLog.of(self.session).redactor())


@dataclass(frozen=True)
class ChildRunFactory:
    """Makes each `store.run` inside a driven run a part of it."""

    session: Session
    slot: RunSlot

    def __call__(self, own: Run) -> Run:
        assert own.start is not None
        runs, setup = SessionRuns.of(self.session), self.session.setup
        start = replace(own.start, campaign=own.start.campaign or setup.campaign)
        if setup.given:  # A scenario is judged by one run, so that has to hold all the calls.
            joined = runs.open(self.slot, None, own)
            return Joined(joined, joined.sources)
        if setup.plan:
            from tracestore.engine.running.replay.recording_map import RecordingMap

            return RecordingMap.of(self.session).child_run(self.slot, start, own, runs.open)
        return runs.open(RunSlot(own.id), start, own)
