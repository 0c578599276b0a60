"""The source that answers from a recorded run, and decides what may go live."""

from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn

from msgspec.structs import replace

from tracestore.dialects import provider_api
from tracestore.dialects.operations import EMBEDDING
from tracestore.engine.diffs.uncaptured import UncapturedCalls, requoted
from tracestore.engine.running.plan import Plan, Point
from tracestore.engine.running.replay import lookups, served_secrets
from tracestore.engine.running.replay.answers import RecordedAnswer
from tracestore.engine.running.replay.entries import CallEntry, with_owner
from tracestore.engine.running.replay.fork_changes import MadeChanges
from tracestore.engine.running.replay.keys import Key, Keys
from tracestore.engine.running.replay.order import Order
from tracestore.engine.running.replay.pace import Pace
from tracestore.engine.running.replay.packed_runs import SessionRecordings
from tracestore.engine.running.replay.pool import CallPool
from tracestore.engine.running.replay.remote_tools import is_over_http
from tracestore.engine.running.replay.results import paired
from tracestore.engine.running.session import STOPPED, Session
from tracestore.engine.running.stops import Stopped, how_to_allow, stop
from tracestore.engine.running.surroundings import SessionSurroundings
from tracestore.errors import ReplayError, ToolError
from tracestore.events import Mismatch
from tracestore.recording.boundary import RECORDED
from tracestore.recording.pauses import FrameworkStep
from tracestore.recording.sources import Call, handed_on
from tracestore.traces import ModelCall, Trace
from tracestore.values import Plain, to_text
from tracestore.values.rebuild import Inexact, rebuild, rebuild_loosely
from tracestore.values.redaction import Redactor, restored

FORKED = "forked"

# An agent that is given the same guess again and again may never stop.
_REPEATED_GUESSES_MAX = 50
# A request holds its whole conversation, so a few recent ones hold the results that the agent may quote.
_QUOTABLE_MAX = 8
_QUOTED_CHARS_MAX = 200
_REBUILD_ADVICE = "Register a codec for it, or let the tool run with --rerun"


class _Served(NamedTuple):
    """An answer from the log."""

    entry: CallEntry | None
    """The recorded call that gave it. A reading and a made-up error have none."""
    answer: RecordedAnswer


class Recorded:
    """Matches each call to a recorded one, and then serves its answer, passes the call on, or stops the agent."""

    name = RECORDED

    def __init__(self, session: Session, trace: Trace | None, redactor: Redactor | None, plan: Plan) -> None:
        self._session = session
        self._plan, self._redactor = plan, redactor
        self._is_target = trace is not None and trace.id == plan.run_id
        self._is_compared = plan is session.setup.plan  # A bystander has a plan of its own.
        self._uncaptured = UncapturedCalls(trace)
        self._keys = Keys(plan.volatile, redactor, self._uncaptured)
        self._last_clock = _last_clock(session, plan)
        self._pool = CallPool(session, trace, self._keys)
        self._lookups = lookups.Lookups(self._pool, skips_waits=not plan.stdout)  # It may print at each poll.
        self._order = Order(session, self._pool, self._is_served)
        self._pace = Pace(session, trace)
        self._changes = MadeChanges(session, plan.points)
        self._quotable: deque[tuple[ModelCall, Plain]] = deque(maxlen=_QUOTABLE_MAX)
        self._repeated_guesses = self._calls = 0

    def answer(self, call: Call, rest: Callable[[Call], Any]) -> Any:
        if isinstance(choice := self._choose(call), Call):
            return rest(self._passed_on(choice))
        if choice.entry and choice.entry.model_call:
            self._pace.wait_for(choice.entry.model_call)
        return self._readied(call, choice).give()

    async def answer_async(self, call: Call, rest: Callable[[Call], Awaitable[Any]]) -> Any:
        if isinstance(choice := self._choose(call), Call):
            return await rest(self._passed_on(choice))
        return await self._readied(call, choice).give_async()

    def _passed_on(self, call: Call) -> Call:
        # A replay asks nobody. Only a fork makes calls that nobody has yet decided on.
        return handed_on(call, may_ask_reviewer=self._plan.point is not None)

    def _readied(self, call: Call, served: _Served) -> RecordedAnswer:
        entry, answer = served
        answer.ran_out, answer.caller = partial(self._ran_out, call, entry), call.crossing.caller
        if entry is None:
            return answer
        if entry.kind == "tool" and entry.returned:
            SessionSurroundings.of(self._session).bring_files(entry.called.clock, entry.returned.clock)
        if entry.steps:
            self._redo_steps(call, entry)
        # An agent that did not try again may have gone by how long it was asked to wait.
        if (entry.model_call or entry.target in ("http", provider_api.NAME)) and self._pool.is_made_again(entry):
            answer.hurry_retry()
        answer.cue = self._order.cue(entry)
        return answer

    def _redo_steps(self, call: Call, entry: CallEntry) -> None:
        """Ask of the framework what the tool did. It may pause the call, or answer otherwise than it did then."""
        for step in entry.steps:
            if (known := FrameworkStep.named.get(step.name)) is None:
                continue  # Nothing here has that framework, so nothing can miss the step.
            try:
                facts = rebuild(restored(step.facts))
            except Inexact as what:
                self._mismatch(call, "inexact", f"{call.target} gave its framework {what}. {_REBUILD_ADVICE}", entry)
                facts = rebuild_loosely(restored(step.facts))
            try:
                now = call.crossing.plain(known.redo(**facts))
            except Exception:
                self._order.answered([entry])
                raise
            if self._keys.of("tool", call.target, now) != self._keys.of("tool", call.target, step.facts):
                changed = next((name for name in now if now[name] != step.facts.get(name)), "answer")
                given, then = (to_text([facts.get(changed)])[1:-1][:_QUOTED_CHARS_MAX] for facts in (now, step.facts))
                detail = f"{call.target} was answered {given}, and {then} when it was recorded"
                self._mismatch(call, "answer", f"{detail}. To let it run, pass --rerun {call.target}", entry)

    def has_equal(self, call: Call) -> bool:
        return self._pool.last_equal(self._keys.of_call(call)) is not None

    def _is_past(self, entry: CallEntry) -> bool:
        """Whether the call comes after the fork's point, or after the event to stop at."""
        return self._last_clock is not None and entry.called.clock > self._last_clock

    def _is_served(self, entry: CallEntry) -> bool:
        return not (self._plan.live_model or self._plan.live_tools or self._is_past(entry))

    def _is_through(self) -> bool:
        """Whether the agent has come as far as the fork's point, or the event to stop at."""
        due = (entry for entry in self._pool.entries if entry.kind != "reading" and not entry.is_by_hand)
        return self._last_clock is not None and (
            self._session.has(FORKED) or all(self._is_past(entry) or self._pool.is_taken(entry) for entry in due)
        )

    def _standing_for(self, call: Call, entry: CallEntry | None) -> Call:
        """The call, marked for the log and for later sources as the replay of `entry`."""
        if entry is None or not self._is_compared:  # The mark would name a call of some other run than the parent.
            return call
        call.crossing.log_as_replay_of(entry.seq)
        return handed_on(call, replays=entry.seq)

    def _choose(self, call: Call) -> _Served | Call:
        """The answer from the log, or else the call to pass on."""
        plan, key = self._plan, self._keys.of_call(call)
        if call.kind == "reading" and call.target == provider_api.NAME:
            return self._for_lookup(call, key)
        if call.kind == "reading":
            entry = self._pool.take(key, call.crossing.scope.strand) if call.crossing.replayed else None
            return _Served(None, RecordedAnswer.of(entry, loosely=True)) if entry else call
        if self._session.has(STOPPED):
            raise Stopped
        self._calls += 1
        if plan.calls_max is not None and self._calls > plan.calls_max:
            stop(self._session, call, "limit", f"the agent had not finished after {plan.calls_max:,} calls")
        entry = self._pool.take(key, call.crossing.scope.strand) or self._take_requoted(call)
        if entry and entry.model_call and entry.model_call.dialect.conversation:
            self._quotable.append((entry.model_call, call.crossing.logged_args))
        if plan.until is not None and (self._is_past(entry) if entry else self._is_through()):
            stop(self._session, call, "until", f"stopped after event {plan.until}, as asked")
        if entry and self._is_past(entry):
            self._session.claim(FORKED)
        call = self._standing_for(call, entry)
        return self._for_model(call, key, entry) if call.kind == "model" else self._for_tool(call, key, entry)

    def _take_requoted(self, call: Call) -> CallEntry | None:
        """The recorded call that differs only where this one quotes a result that is matched by call."""
        if self._plan.live_model or self._is_through():
            return None
        texts = {
            new.turn.text: old.turn.text
            for recorded, request in list(self._quotable)
            for old, new in paired(self._uncaptured, recorded.dialect, recorded.request, request)
        }
        if not texts:
            return None
        crossing = call.crossing
        args = with_owner(requoted(crossing.logged_args, texts), crossing.owner)
        return self._pool.take(self._keys.of(call.kind, call.target, args, crossing.dialect), crossing.scope.strand)

    def _for_lookup(self, call: Call, key: Key) -> _Served | Call:
        if not call.crossing.replayed:  # It follows up a call that went live.
            return call
        answer = self._lookups.recorded(call, key)
        if answer is None and not (self._plan.live_model or self._is_through()):
            answer = lookups.refusal(call)
            if answer and provider_api.is_deliberate(asked := call.crossing.logged_args):
                detail = f"the recording lacks this request to the provider: {to_text(asked)[:_QUOTED_CHARS_MAX]}"
                self._mismatch(call, "extra", detail, None)
        return _Served(None, answer) if answer else call

    def _for_model(self, call: Call, key: Key, entry: CallEntry | None) -> _Served | Call:
        if self._plan.live_model or (self._is_past(entry) if entry else self._is_through()):
            # A text's embedding is no choice of the model's, so there is nothing to learn by paying for it again.
            known = (entry or self._pool.last_equal(key)) if call.target == EMBEDDING else None
            is_reused = known and known.returned and not known.returned.error
            if not is_reused or (entry and self._is_target and self._changes.is_pending_at(entry.seq)):
                return call
            entry = known
        return self._serve(call, entry or self._guess(call, key))

    def _for_tool(self, call: Call, key: Key, entry: CallEntry | None) -> _Served | Call:
        plan, point = self._plan, self._plan.point
        if entry is None and self._uncaptured.has_call(call.crossing.provider_id, call.target):
            return handed_on(call, is_uncaptured=True)
        is_named = call.target in (*plan.allow, *plan.contained)
        is_allowed = plan.live_tools or is_named
        runs_anyway = not call.crossing.replayed or call.target in plan.rerun or (plan.live_tools and not point)
        if point and call.target in plan.contained and (self._is_past(entry) if entry else self._is_through()):
            runs_anyway = True  # The files may no longer be what they were when an equal call was recorded.
        if point and self._changes.persisting(call.target):
            return call
        is_same = entry is not None
        is_repeat = entry is None and self._pool.last_equal(key) is not None
        if entry is None and (plan.live_model or self._is_through()):
            entry = None if runs_anyway else self._reusable(key)
            if runs_anyway or (entry is None and is_allowed):
                return call
            if entry is None and point:
                stop(self._session, call, "not_allowed", self._refusal(call.target))
        if entry is None and is_named and not point and not is_repeat:
            return call
        if entry is None:
            entry = self._guess(call, key)
            call = self._standing_for(call, entry)
        if point and entry and not is_repeat and self._is_target and self._changes.is_pending_at(entry.seq):
            self._use_up(entry.descendants())
            return call  # The next source makes the change.
        if point and entry and not runs_anyway and (inner := self._point_inside(entry)):
            if not is_allowed:
                advice = f"To let it run again, pass --rerun {call.target}"
                stop(self._session, call, "not_allowed", f"event {inner.seq} is inside {call.target}. {advice}")
            runs_anyway = True
        if runs_anyway:
            self._order.answered([entry] if entry else [])
            # A decision holds for the very call that it was made on, and for no guess or repeat.
            if entry is None or entry.proposal is None or not is_same or self._is_past(entry):
                return call
            from tracestore.engine.running.replay import decisions

            decisions.log_decisions(self._session, call, entry, decisions.as_recorded(entry))
            return decisions.as_decided(call, entry.decisions)
        return self._serve(call, entry)

    def _refusal(self, tool: str) -> str:
        advice = how_to_allow(tool)
        if self._plan.sandbox == "closed" and not is_over_http(self._pool.entries, tool):
            advice = (
                f"To let it run inside the sandbox, pass --in-sandbox {tool}. "
                f"To let it really act, pass --allow {tool} or --live-tools"
            )
        return f"{tool} was called in a new way. {advice}"

    def _reusable(self, key: Key) -> CallEntry | None:
        """An equal call whose answer may be given again. Not one that was decided on, since that held for it alone."""
        entry, point = self._pool.last_equal(key), self._plan.point
        if entry is None or (point and point.decision and self._is_target and entry.seq == point.seq):
            return None
        if any(one.is_paused and not one.steps for one in self._pool.all_equal(key)):
            return None  # Its answer came after a pause that would now be skipped.
        return None if any(decision.verdict == "pending" for decision in entry.decisions) else entry

    def _point_inside(self, entry: CallEntry) -> Point | None:
        points = self._plan.points if self._is_target else []
        return next((point for point in points if any(one.seq == point.seq for one in entry.descendants())), None)

    def _use_up(self, entries: list[CallEntry]) -> None:
        for entry in entries:
            self._pool.claim(entry)
        self._order.answered(entries)

    def _serve(self, call: Call, entry: CallEntry | None) -> _Served:
        if entry is None:
            return _Served(None, RecordedAnswer(error=ToolError(f"the recording has no call of {call.target}")))
        if self._is_compared:
            call.crossing.log_as_replay_of(entry.seq)
        self._use_up(entry.descendants())
        if entry.proposal:
            from tracestore.engine.running.replay import decisions

            decisions.log_decisions(self._session, call, entry, decisions.as_recorded(entry))
        for gap in entry.gaps:  # An answer that was a guess still is.
            call.crossing.log(replace(gap, call_id=call.crossing.call_id, seq=-1))
        for fault in entry.faults:
            call.log_fault(fault.kind, at_call=fault.at_call, delay_ms=fault.delay_ms)
        served_secrets.prepare(self._session, entry, call.crossing.logged_args, self._redactor)
        try:
            return _Served(entry, RecordedAnswer.of(entry))
        except Inexact as what:
            self._mismatch(call, "inexact", f"{call.target} gave {what}. {_REBUILD_ADVICE}", entry)
            return _Served(entry, RecordedAnswer.of(entry, loosely=True))

    def _guess(self, call: Call, key: Key) -> CallEntry | None:
        """The nearest recorded call, if any, for one that has no equal. A strict replay is stopped instead."""
        entry = self._pool.nearest(key, call.crossing.scope.strand)
        what = f"a call of {call.target}" if call.kind == "tool" else "a request to the model"
        what += f" ({call.target})" if call.kind == "model" != call.target else ""
        if entry is None or self._pool.is_taken(entry):
            self._repeated_guesses += 1
            is_hopeless = self._repeated_guesses > _REPEATED_GUESSES_MAX or (entry is None and call.kind == "model")
            self._mismatch(call, "extra", f"the agent made {what} that the recording lacks", entry, is_hopeless)
        else:
            self._mismatch(call, "changed", f"{what} differs from the recording", entry)
            self._pool.claim(entry)
        return entry

    def _mismatch(
        self, call: Call, reason: str, detail: str, nearest: CallEntry | None, is_hopeless: bool = False
    ) -> None:
        seq = nearest.seq if nearest else None
        if is_hopeless and not self._is_compared:
            raise ReplayError(detail)
        if is_hopeless or self._plan.mode == "strict":
            stop(self._session, call, reason, detail, seq)
        guess = Mismatch(call_id=call.crossing.call_id, reason=reason, detail=detail, nearest=seq, guessed=True)
        call.crossing.log(guess)

    def _ran_out(self, call: Call, entry: CallEntry | None) -> NoReturn:
        detail = f"the agent waited for more from {call.target} than it did when it was recorded"
        self._mismatch(call, "ran_out", detail, entry, is_hopeless=True)
        raise AssertionError("a hopeless mismatch stops the agent")


def _last_clock(session: Session, plan: Plan) -> int | None:
    """The time up to which calls are simply replayed, if the plan has an end or a point."""
    if plan.until is not None:
        return SessionRecordings.of(session).by_id[plan.run_id].events[plan.until].clock
    return plan.point.clock - 1 if plan.point else None
