"""Which recorded run answers which of the runs that a replayed program opens."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from types import TracebackType
from typing import Any

from msgspec.structs import replace

from tracestore.engine.running.replay.change import ForkChanges
from tracestore.engine.running.replay.entries import is_inside
from tracestore.engine.running.replay.live import Live
from tracestore.engine.running.replay.packed_runs import unpacked
from tracestore.engine.running.replay.plan import Plan, is_opened_by_program
from tracestore.engine.running.replay.recorded import Recorded
from tracestore.engine.running.session import RunSlot, Session
from tracestore.events import RunStarted
from tracestore.recording import scope
from tracestore.recording.boundary import RECORDED
from tracestore.recording.failures import error_event, terminal_reason
from tracestore.recording.run import Joined, Run
from tracestore.recording.sources import Call, Source
from tracestore.traces import Trace
from tracestore.values import canonical

REJOINED = "rejoined"
FAILED = "failed"


class RecordingMap:
    def __init__(self, session: Session) -> None:
        assert session.setup.plan is not None
        self._session = session
        self._plan = session.setup.plan
        self._sources: dict[tuple[str | None, bool], list[Source]] = {}

    @cached_property
    def recordings(self) -> dict[str, Trace]:
        """In stored form, the outermost first. Read on first use, since many child processes never make a call."""
        return {trace.id: trace for trace in unpacked(self._session.recordings)}

    @cached_property
    def last_clock(self) -> int | None:
        """The time up to which calls are simply replayed."""
        if self._plan.until is not None:
            return self.recordings[self._plan.run_id].events[self._plan.until].clock
        return self._plan.point.clock - 1 if self._plan.point else None

    def sources(self, slot: RunSlot, *, is_opened: bool) -> list[Source]:
        return [_Lazy(self._session, slot, is_opened, place) for place in range(1 if slot.is_bystander else 3)]

    def source(self, slot: RunSlot, is_opened: bool, place: int, call: Call) -> Source:
        """Recorded, the change and live, in that order."""
        root = next(iter(self.recordings))
        if place == 0 and not is_opened and slot.recorded_id == self._plan.run_id != root:
            # The program may make calls of its own, outside the one run that is replayed.
            outside = self._chain(RunSlot(root, root, is_bystander=True), call)[0]
            if isinstance(outside, Recorded) and outside.has_equal(call):
                return outside
        return self._chain(slot, call)[place]

    def _chain(self, slot: RunSlot, call: Call) -> list[Source]:
        if (key := (slot.recorded_id, slot.is_bystander)) not in self._sources:
            session, plan, trace = self._session, self._plan, self.recordings.get(slot.recorded_id or "")
            if slot.is_bystander:
                plan = Plan(plan.run_id, "lenient", plan.fields, plan.texts)
            recorded = Recorded(session, trace, call.crossing.run.journal.redactor, plan)
            points = plan.points if trace and trace.id == plan.run_id else []
            change = ForkChanges(session, trace, points) if trace and points else _PassOn()
            self._sources.setdefault(key, [recorded, change, Live(session, trace, plan)])
        return self._sources[key]

    def nest(self, outer: RunSlot, start: RunStarted, own: Run) -> Run:
        session, recorded = self._session, self._counterpart(outer, start)
        if recorded is not None and recorded.id == self._plan.run_id:
            session.claim(REJOINED)
            return _Rejoined(session, session.run(session.top, None, own))
        if recorded is not None and not is_inside(self.recordings, recorded.id, self._plan.run_id):
            # It keeps the recorded id, so an agent that reads its run back finds one.
            return session.run(RunSlot(recorded.id, recorded.id, is_bystander=True), start, own)
        recorded_id = recorded.id if recorded else None
        start = replace(start, origin=self._plan.origin, parent_run_id=recorded_id)
        return session.run(RunSlot(own.id, recorded_id, outer.is_bystander), start, own)

    def _counterpart(self, outer: RunSlot, start: RunStarted) -> Trace | None:
        target, is_top = self.recordings[self._plan.run_id], outer == self._session.top
        outers = {outer.recorded_id, next(iter(self.recordings))} if is_top else {outer.recorded_id}
        candidates = [trace for trace in self.recordings.values() if trace.start.outer_run_id in outers - {None}]
        expects_target = is_top and is_opened_by_program(target) and not self._plan.whole_program
        strand = here.strand if (here := scope.current()) else ()

        def likeness(trace: Trace) -> tuple[bool, ...]:
            is_equal, is_expected = _identity(trace.start) == _identity(start), expects_target and trace is target
            return is_equal, is_expected, trace.agent == start.agent, trace.start.strand == strand

        ranked = sorted([target] * expects_target + candidates, key=likeness, reverse=True)
        fitting = (trace for trace in ranked if any(likeness(trace)[:3]))
        return next((trace for trace in fitting if self._session.claim(trace.id)), None)


def _identity(start: RunStarted) -> tuple[Any, ...]:
    return start.agent, start.scenario_id, start.trial, start.seed, canonical(start.task)


class _Lazy:
    """Stands for one of a slot's sources, which are built at the first call. It can be sent to another process."""

    def __init__(self, session: Session, slot: RunSlot, is_opened: bool, place: int) -> None:
        self.name = (RECORDED, ForkChanges.name, Live.name)[place]
        self._session, self._which = session, (slot, is_opened, place)

    def answer(self, call: Call, rest: Callable[[Call], Any]) -> Any:
        return self._session.recording_map.source(*self._which, call).answer(call, rest)

    async def answer_async(self, call: Call, rest: Callable[[Call], Awaitable[Any]]) -> Any:
        return await self._session.recording_map.source(*self._which, call).answer_async(call, rest)


class _PassOn:
    name = ForkChanges.name

    def answer(self, call: Call, rest: Callable[[Call], Any]) -> Any:
        return rest(call)

    async def answer_async(self, call: Call, rest: Callable[[Call], Awaitable[Any]]) -> Any:
        return await rest(call)


class _Rejoined(Joined):
    """The agent's own `store.run` for the very run that is replayed, which says how that ends."""

    def __init__(self, session: Session, joined: Run) -> None:
        super().__init__(joined, joined.sources)
        self._session = session

    def __enter__(self) -> Run:
        super().__enter__()
        scope.active.set(scope.Scope(self))  # Its strands are counted from here, as they were when it was recorded.
        return self

    def __exit__(self, kind: object, error: BaseException | None, stack: TracebackType | None) -> None:
        super().__exit__(kind, error, stack)
        if error is not None and terminal_reason(error) == "error" and self._session.claim(FAILED):
            self.journal.write(error_event(error))
