"""Which recorded run answers which of the runs that a replayed program opens."""

from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from types import TracebackType
from typing import Any, NamedTuple

from msgspec.structs import replace

from tracestore.engine.running.plan import Plan, is_opened_by_program
from tracestore.engine.running.replay.entries import is_inside
from tracestore.engine.running.replay.fork_changes import ForkChanges
from tracestore.engine.running.replay.live import Live
from tracestore.engine.running.replay.packed_runs import SessionRecordings
from tracestore.engine.running.replay.recorded import Recorded
from tracestore.engine.running.session import RunSlot, Session, SessionPart
from tracestore.engine.running.stops import stop
from tracestore.events import Request, RulesApplied, RunStarted
from tracestore.recording import generators, scope
from tracestore.recording.failures import error_event, terminal_reason
from tracestore.recording.run import Joined, Run
from tracestore.recording.sources import Call, Source
from tracestore.traces import Trace
from tracestore.values import Plain, canonical

REJOINED = "rejoined"
"""The flag of a replay whose agent has opened the replayed run itself."""
FAILED = "failed"
"""The flag of a replay in which that run's block raised."""

OpenRun = Callable[[RunSlot, RunStarted | None, Run], Run]


class ReplaySources(NamedTuple):
    """What a replay adds to one run's chain. `modes` puts them in order."""

    recorded: Source
    changes: Source | None
    """Only the run that is forked has this."""
    live: Source


class RecordingMap(SessionPart):
    """Pairs each run that the program opens with a recorded one, and holds the sources that answer from each."""

    def __init__(self, session: Session) -> None:
        assert session.setup.plan is not None
        super().__init__(session)
        self._plan = session.setup.plan
        self._recorded: dict[tuple[str | None, bool], Recorded] = {}
        self._changes: dict[str, ForkChanges] = {}
        self._live: dict[str | None, Live] = {}

    @cached_property
    def recordings(self) -> dict[str, Trace]:
        return SessionRecordings.of(self.session).by_id

    def sources(self, slot: RunSlot, *, is_opened: bool) -> ReplaySources:
        """The sources of the run in `slot`. It `is_opened` if the agent asked for it with `store.run`."""
        is_forked = self._plan.point is not None and slot.recorded_id == self._plan.run_id
        return ReplaySources(
            recorded=_Deferred(Recorded.name, partial(self._recorded_for_call, slot, is_opened)),
            changes=_Deferred(ForkChanges.name, partial(self._changes_of, self._plan.run_id)) if is_forked else None,
            live=_Deferred(Live.name, partial(self._live_of, slot.recorded_id)),
        )

    def _recorded_for_call(self, slot: RunSlot, is_opened: bool, call: Call) -> Recorded:
        root = next(iter(self.recordings))
        if not is_opened and slot.recorded_id == self._plan.run_id != root:
            # The program may make calls of its own, outside the one run that is replayed.
            outside = self._recorded_of(RunSlot(root, root, is_bystander=True), call)
            if outside.has_equal(call):
                return outside
            if self._plan.point is None and self.recordings[self._plan.run_id].rare(Request):
                what = f"a {call.kind} call outside the request, as at start-up,"
                stop(self.session, call, "extra", f"the server made {what} that its recording lacks")
        return self._recorded_of(slot, call)

    # Threads may race to make a source. `setdefault` gives them all the same one.

    def _recorded_of(self, slot: RunSlot, call: Call) -> Recorded:
        if (key := (slot.recorded_id, slot.is_bystander)) not in self._recorded:
            plan, trace = self._plan, self.recordings.get(slot.recorded_id or "")
            if slot.is_bystander:
                plan = Plan(plan.run_id, "lenient", plan.fields, plan.texts)
            self._recorded.setdefault(key, Recorded(self.session, trace, call.crossing.run.journal.redactor, plan))
        return self._recorded[key]

    def _changes_of(self, run_id: str, call: Call) -> ForkChanges:
        if run_id not in self._changes:
            self._changes.setdefault(run_id, ForkChanges(self.session, self.recordings[run_id], self._plan.points))
        return self._changes[run_id]

    def _live_of(self, run_id: str | None, call: Call) -> Live:
        if run_id not in self._live:
            self._live.setdefault(run_id, Live(self.session, self.recordings.get(run_id or ""), self._plan))
        return self._live[run_id]

    def child_run(self, outer: RunSlot, start: RunStarted, own: Run, open_run: OpenRun) -> Run:
        """The run to use in place of `own`, which the agent has asked for inside the run in `outer`."""
        session, recorded = self.session, self._counterpart(outer, start)
        if recorded is not None and recorded.id == self._plan.run_id:
            session.claim(REJOINED)
            return _Rejoined(session, open_run(session.top, None, own))
        if recorded is not None and not is_inside(self.recordings, recorded.id, self._plan.run_id):
            # It keeps the recorded id, so an agent that reads its run back finds one.
            return open_run(RunSlot(recorded.id, recorded.id, is_bystander=True), start, own)
        recorded_id, rules = (recorded.id, declared_rules(recorded)) if recorded else (None, None)
        start = replace(start, origin=self._plan.origin, parent_run_id=recorded_id, rules=rules)
        return open_run(RunSlot(own.id, recorded_id, outer.is_bystander), start, own)

    def _counterpart(self, outer: RunSlot, start: RunStarted) -> Trace | None:
        """Claim the recorded run that is most like the one that is being opened, if any is at all like it."""
        if start.parent_run_id in self.recordings:  # It is a request's, which knows what it replays.
            return self.recordings[start.parent_run_id]
        target, is_top = self.recordings[self._plan.run_id], outer == self.session.top
        outers = {outer.recorded_id, next(iter(self.recordings))} if is_top else {outer.recorded_id}
        candidates = [trace for trace in self.recordings.values() if trace.start.outer_run_id in outers - {None}]
        candidates = [trace for trace in candidates if not trace.rare(Request)]
        expects_target = is_top and not target.rare(Request)
        expects_target &= is_opened_by_program(target) and not self._plan.whole_program
        strand = here.strand if (here := scope.current()) else ()

        def likeness(trace: Trace) -> tuple[bool, ...]:
            is_equal, is_expected = _identity(trace.start) == _identity(start), expects_target and trace is target
            return is_equal, is_expected, trace.agent == start.agent, trace.start.strand == strand

        if expects_target:
            candidates.insert(0, target)
        ranked = sorted(candidates, key=likeness, reverse=True)
        fitting = (trace for trace in ranked if any(likeness(trace)[:3]))
        return next((trace for trace in fitting if self.session.claim(trace.id)), None)


def declared_rules(trace: Trace) -> Plain:
    """The rules that a run was run under, for its replay to declare. A run inside a command logs them after its end."""
    return trace.start.rules or next((event.rules for event in trace.rare(RulesApplied) if event.rules), None)


def _identity(start: RunStarted) -> tuple[Any, ...]:
    return start.agent, start.scenario_id, start.trial, start.seed, canonical(start.task)


class _Deferred:
    """Stands for a source that is made at the first call. Unlike that source, it can be sent to another process."""

    def __init__(self, name: str, source_for: Callable[[Call], Source]) -> None:
        self.name = name
        self._source_for = source_for

    def answer(self, call: Call, rest: Callable[[Call], Any]) -> Any:
        return self._source_for(call).answer(call, rest)

    async def answer_async(self, call: Call, rest: Callable[[Call], Awaitable[Any]]) -> Any:
        return await self._source_for(call).answer_async(call, rest)


class _Rejoined(Joined):
    """The agent's own `store.run` for the very run that is replayed, which says how that ends."""

    def __init__(self, session: Session, joined: Run) -> None:
        super().__init__(joined, joined.sources)
        self._session = session

    def __enter__(self) -> Run:
        super().__enter__()
        # Its strands are counted from here, as they were when it was recorded.
        scope.active.set(generators.hold(scope.Scope(self)))
        return self

    def __exit__(self, kind: object, error: BaseException | None, stack: TracebackType | None) -> None:
        generators.release(self)
        super().__exit__(kind, error, stack)
        if error is not None and terminal_reason(error) == "error" and self._session.claim(FAILED):
            self.journal.write(error_event(error))
