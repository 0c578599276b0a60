"""Which recorded run answers which of the runs that a replayed program opens."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from types import TracebackType
from typing import Any

from msgspec.structs import replace

from tracestore.engine.rendezvous import Rendezvous, Seat
from tracestore.engine.replaying.change import Change
from tracestore.engine.replaying.entries import is_inside
from tracestore.engine.replaying.live import Live
from tracestore.engine.replaying.packing import unpacked
from tracestore.engine.replaying.plan import Plan, is_opened_by_program
from tracestore.engine.replaying.recorded import Recorded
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


class Cast:
    def __init__(self, rendezvous: Rendezvous) -> None:
        assert rendezvous.setup.plan is not None
        self._rendezvous = rendezvous
        self._plan = rendezvous.setup.plan
        self._sources: dict[tuple[str | None, bool], list[Source]] = {}

    @cached_property
    def recordings(self) -> dict[str, Trace]:
        """In stored form, the outermost first. Read on first use, since many child processes never make a call."""
        return {trace.id: trace for trace in unpacked(self._rendezvous.recordings)}

    @cached_property
    def last_clock(self) -> int | None:
        """The time up to which calls are simply replayed."""
        if self._plan.until is not None:
            return self.recordings[self._plan.run_id].events[self._plan.until].clock
        return self._plan.point.clock - 1 if self._plan.point else None

    def sources(self, seat: Seat, *, is_opened: bool) -> list[Source]:
        return [_Lazy(self._rendezvous, seat, is_opened, place) for place in range(1 if seat.is_bystander else 3)]

    def source(self, seat: Seat, is_opened: bool, place: int, call: Call) -> Source:
        """Recorded, the change and live, in that order."""
        root = next(iter(self.recordings))
        if place == 0 and not is_opened and seat.recorded_id == self._plan.run_id != root:
            # The program may make calls of its own, outside the one run that is replayed.
            outside = self._chain(Seat(root, root, is_bystander=True), call)[0]
            if isinstance(outside, Recorded) and outside.has_equal(call):
                return outside
        return self._chain(seat, call)[place]

    def _chain(self, seat: Seat, call: Call) -> list[Source]:
        if (key := (seat.recorded_id, seat.is_bystander)) not in self._sources:
            rendezvous, plan, trace = self._rendezvous, self._plan, self.recordings.get(seat.recorded_id or "")
            if seat.is_bystander:
                plan = Plan(plan.run_id, "lenient", plan.fields, plan.texts)
            recorded = Recorded(rendezvous, trace, call.crossing.run.journal.redactor, plan)
            point = plan.point if trace and trace.id == plan.run_id else None
            change = Change(rendezvous, trace, point) if trace and point else _PassOn()
            self._sources.setdefault(key, [recorded, change, Live(rendezvous, trace, plan)])
        return self._sources[key]

    def nest(self, outer: Seat, start: RunStarted, own: Run) -> Run:
        rendezvous, recorded = self._rendezvous, self._counterpart(outer, start)
        if recorded is not None and recorded.id == self._plan.run_id:
            rendezvous.claim(REJOINED)
            return _Rejoined(rendezvous, rendezvous.run(rendezvous.top, None, own))
        if recorded is not None and not is_inside(self.recordings, recorded.id, self._plan.run_id):
            # It keeps the recorded id, so an agent that reads its run back finds one.
            return rendezvous.run(Seat(recorded.id, recorded.id, is_bystander=True), start, own)
        recorded_id = recorded.id if recorded else None
        start = replace(start, origin=self._plan.origin, parent_run_id=recorded_id)
        return rendezvous.run(Seat(own.id, recorded_id, outer.is_bystander), start, own)

    def _counterpart(self, outer: Seat, start: RunStarted) -> Trace | None:
        target, is_top = self.recordings[self._plan.run_id], outer == self._rendezvous.top
        outers = {outer.recorded_id, next(iter(self.recordings))} if is_top else {outer.recorded_id}
        candidates = [trace for trace in self.recordings.values() if trace.start.outer_run_id in outers - {None}]
        expects_target = is_top and is_opened_by_program(target) and not self._plan.whole_program
        strand = here.strand if (here := scope.current()) else ()

        def likeness(trace: Trace) -> tuple[bool, ...]:
            is_equal, is_expected = _identity(trace.start) == _identity(start), expects_target and trace is target
            return is_equal, is_expected, trace.agent == start.agent, trace.start.strand == strand

        ranked = sorted([target] * expects_target + candidates, key=likeness, reverse=True)
        fitting = (trace for trace in ranked if any(likeness(trace)[:3]))
        return next((trace for trace in fitting if self._rendezvous.claim(trace.id)), None)


def _identity(start: RunStarted) -> tuple[Any, ...]:
    return start.agent, start.scenario_id, start.trial, start.seed, canonical(start.task)


class _Lazy:
    """Stands for one of a seat's sources, which are built at the first call. It can be sent to another process."""

    def __init__(self, rendezvous: Rendezvous, seat: Seat, is_opened: bool, place: int) -> None:
        self.name = (RECORDED, Change.name, Live.name)[place]
        self._rendezvous, self._which = rendezvous, (seat, is_opened, place)

    def answer(self, call: Call, rest: Callable[[Call], Any]) -> Any:
        return self._rendezvous.cast.source(*self._which, call).answer(call, rest)

    async def answer_async(self, call: Call, rest: Callable[[Call], Awaitable[Any]]) -> Any:
        return await self._rendezvous.cast.source(*self._which, call).answer_async(call, rest)


class _PassOn:
    name = Change.name

    def answer(self, call: Call, rest: Callable[[Call], Any]) -> Any:
        return rest(call)

    async def answer_async(self, call: Call, rest: Callable[[Call], Awaitable[Any]]) -> Any:
        return await rest(call)


class _Rejoined(Joined):
    """The agent's own `store.run` for the very run that is replayed, which says how that ends."""

    def __init__(self, rendezvous: Rendezvous, joined: Run) -> None:
        super().__init__(joined, joined.sources)
        self._rendezvous = rendezvous

    def __enter__(self) -> Run:
        super().__enter__()
        scope.active.set(scope.Scope(self))  # Its strands are counted from here, as they were when it was recorded.
        return self

    def __exit__(self, kind: object, error: BaseException | None, stack: TracebackType | None) -> None:
        super().__exit__(kind, error, stack)
        if error is not None and terminal_reason(error) == "error" and self._rendezvous.claim(FAILED):
            self.journal.write(error_event(error))
