"""The driver's side of a session: it makes the folder, begins and ends the top run, and reads back what was logged."""

from typing import Self

from tracestore.engine.running.joining.children import invite_children
from tracestore.engine.running.session import ABORTED, Session, SessionSetup
from tracestore.engine.running.session_log import SessionLog
from tracestore.engine.running.session_runs import SessionRuns
from tracestore.events import Error, RunStarted, ScenarioGiven
from tracestore.recording.scope import Scope
from tracestore.traces import Trace


class TopRun:
    """A new session and its outermost run. Recording, replaying and a campaign's command all run an agent in one."""

    def __init__(self, setup: SessionSetup, start: RunStarted, recordings: bytes = b"") -> None:
        """Nothing is logged until `begin`. `recordings` are the packed runs that answer calls."""
        self.session = session = Session.create(setup, recordings)
        try:
            self.log = SessionLog.of(session)
            self.meter = SessionRuns.of(session).meter
            self.run = SessionRuns.of(session).open(session.top, start)
            self.run.journal.open_roll()
            self.log.writer.rotates = True
        except BaseException:
            session.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.session.close()

    def host_here(self) -> None:
        """Prepare for an agent that runs in this very process, so that the Pythons which it starts join the run."""
        self.session.is_of_block = True
        invite_children()

    def begin(self, outer: Scope | None = None) -> None:
        self.run.begin(outer)
        if given := self.session.setup.given:
            self.run.journal.write(ScenarioGiven(scenario=given.scenario, setting=given.setting))

    def finish(self, reason: str, error: Error | None = None, exit_status: int | None = None) -> None:
        """Log the run's end. A reviewer's or a budget's stop outranks how the agent itself ended."""
        if self.session.has(ABORTED):
            reason, error = "aborted", None
        if self.meter:
            self.meter.finish(self.run, reason, error, exit_status)
        else:
            self.run.finish(reason, error, exit_status)

    def traces(self) -> list[Trace] | None:
        """The finished run and those inside it, or None if the store did not take it to its end."""
        traces = self.log.traces()
        return traces if traces and traces[0].id == self.run.id and traces[0].end else None
