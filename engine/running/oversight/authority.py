"""The source that lets a call run only once it has been approved, and that is on the record."""

import contextlib
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from tracestore.dialects.neutral import dig
from tracestore.dialects.parts import TOOL_FIELDS
from tracestore.engine.running import modes
from tracestore.engine.running.oversight.policy import Policy, Ruling
from tracestore.engine.running.oversight.policy_files import PolicyLike, load_policy, to_plain
from tracestore.engine.running.oversight.spelling import Proofreader
from tracestore.engine.running.session import ABORTED, Session
from tracestore.engine.running.stops import Stopped
from tracestore.engine.scenarios.faults import error_reply
from tracestore.engine.verdicts.known_tools import MCP_TOOL_LIST
from tracestore.errors import ToolError, TracestoreError
from tracestore.events import Decision, Proposal, RunStarted
from tracestore.events.gaps import MISSPELT_POLICY, Gap
from tracestore.recording.grounds import LEVEL, as_level
from tracestore.recording.sources import Call, Source, handed_on
from tracestore.values import decode
from tracestore.values.redaction import restored

if TYPE_CHECKING:
    from tracestore.engine.running.oversight.held_call import HeldCall

_TOLD = {
    "rejected": "The call to {} was rejected, and did not run",
    "retry": "The call to {} did not run. A reviewer asks you to try again in another way",
    "question": "The call to {} did not run. Answer a reviewer's question, and then you may make it again",
}
_WITHDRAWN = Ruling("reject", "its caller stopped waiting")
_NO_MODEL = Ruling("reject", "level 0 allows no model", "L0", "deterministic")


class Aborted(Stopped):
    """A reviewer, or a timeout, has ended the run."""

    def __str__(self) -> str:
        return "a decision on a held call ended the run"


def refusal(tool: str, decision: Decision) -> BaseException:
    """What the agent gets for a verdict other than approval."""
    if decision.verdict == "aborted":
        return Aborted()
    return ToolError(
        _TOLD.get(decision.verdict, _TOLD["rejected"]).format(tool) + f": {decision.note or 'no reason was given'}"
    )


def as_approved(call: Call) -> Call:
    """A replayed call with the arguments that its reviewer gave it, whatever a source has made of them since."""
    if (approved := call.handoff.approved_args) is None:
        return call
    # Those that would be logged alike stay, since they may be secrets, or objects that the log only describes.
    present = call.crossing.plain(call.args)
    if redactor := call.crossing.run.journal.redactor:
        present = redactor.clean(present)
    return call.with_args(
        **{name: decode(restored(value)) for name, value in approved.items() if value != present.get(name)}
    )


def _as_resumed(call: Call) -> Call:
    """A call that was let run and then paused goes on as it was approved."""
    paused = call.crossing.resumes
    return handed_on(call, is_approved=True, approved_args=paused.sent) if paused and paused.went_live else call


def start_under(start: RunStarted, policy: Policy) -> RunStarted:
    """A run's start, with the policy and the level that the run is under."""
    level = policy.level_for(declared_in(start))
    return replace(
        start, policy=to_plain(policy), tags=start.tags if level is None else {**(start.tags or {}), LEVEL: level}
    )


def declared_in(start: RunStarted | None) -> int | None:
    """The necessity level that a run's tags declare."""
    return as_level(dig(start and start.tags, LEVEL))


def govern(
    written: PolicyLike | None, store: Path, start: RunStarted, own: Sequence[Source], inherited: Sequence["Authority"]
) -> tuple[RunStarted, modes.Chain]:
    """The start and the chain of a `store.run` that has a policy, or that inherits some from the runs around it."""
    if written is None:
        return replace(start, policy=inherited[0].logged), modes.governed(modes.record(own), *inherited)
    policy = load_policy(written)
    authority = Authority(policy, store, start.agent, declared_in(start))
    return start_under(start, policy), modes.governed(modes.record(own), authority, *inherited)


class Authority:
    """Enforces one policy on a run's calls. Whatever it cannot decide or log, it refuses."""

    name = "policy"

    def __init__(
        self,
        policy: Policy,
        store: Path,
        agent: str | None,
        level: int | None,
        session: "Session | None" = None,
        ends_at: float | None = None,
    ) -> None:
        """One with a `session` is a whole command's, and each of its runs is given one anew.

        `ends_at` is the run's deadline. A person gets at most half the time left, so that waiting is no timeout.
        """
        self._policy, self._store, self._agent, self._level = policy, store, agent, policy.level_for(level)
        self._session, self._ends_at, self.has_aborted = session, ends_at, False
        self.governs_inside = session is None
        self.proofreader = Proofreader(policy)

    @property
    def logged(self) -> Any:
        """The policy as a run's start holds it."""
        return to_plain(self._policy)

    def _check_not_aborted(self) -> None:
        """Raise `Aborted` again, since a framework may have swallowed the first."""
        if self.has_aborted or (self._session and self._session.has(ABORTED)):
            raise Aborted

    def answer(self, call: Call, rest: Callable[[Call], Any]) -> Any:
        if call.kind != "tool":
            return self._refuse_model(call) or self._noting_offers(call, rest(call))
        if review := self._propose(call := _as_resumed(call)):
            with self._denying(call), contextlib.closing(review.pauses()) as pauses:
                for pause in pauses:
                    time.sleep(pause)
            call = self._reviewed(call, review)
        return rest(as_approved(call))

    async def answer_async(self, call: Call, rest: Callable[[Call], Awaitable[Any]]) -> Any:
        import asyncio

        if call.kind != "tool":
            return self._refuse_model(call) or self._noting_offers(call, await rest(call))
        if review := self._propose(call := _as_resumed(call)):
            with self._denying(call), contextlib.closing(review.pauses(asyncio.get_running_loop())) as pauses:
                for pause in pauses:
                    await asyncio.sleep(pause)
            call = self._reviewed(call, review)
        return await rest(as_approved(call))

    def _noting_offers(self, call: Call, answer: Any) -> Any:
        """Learn of the tools that a request or an MCP server offers, since a name among them is no misspelling."""
        if call.kind == "model":
            for field in TOOL_FIELDS:
                self.proofreader.meet_offers(dig(call.args, field))
        elif call.target == MCP_TOOL_LIST:
            self.proofreader.meet_offers(dig(answer, "result", "tools"))
        return answer

    def _refuse_model(self, call: Call) -> Any:
        self._check_not_aborted()
        if call.kind != "model" or self._level != 0:
            return None
        with contextlib.suppress(TracestoreError):
            call_id = call.crossing.call_id
            self._log(call, Proposal(proposal_id=call_id, call_id=call_id, action="model"), _NO_MODEL)
        return error_reply(403, f"the policy rejected the request: {_NO_MODEL.why}", call.crossing.endpoint)

    def _propose(self, call: Call) -> "HeldCall | None":
        """Rule on a call, and log that. Returns the held call to wait for, if any, and raises if it is refused."""
        crossing, policy = call.crossing, self._policy
        self._check_not_aborted()
        if call.handoff.is_approved:
            return None
        run, reader = crossing.run, self.proofreader
        if run.meter:
            reader.meet_mocks(getattr(run.meter, "mocks", {}).values())
        reader.meet_call(call.target, call.args)
        for mistake in reader.mistakes(call.target):
            if run.claim(f"{run.id} {mistake}"):
                crossing.log(Gap(kind=MISSPELT_POLICY, detail=mistake, hides=["tool_calls"], call_id=crossing.call_id))

        def judged(args: dict[str, Any]) -> tuple[Any, Ruling]:
            return reader.judge(
                call.target, args, run.grounds, self._agent, self._level, model_used=run.has_reported_model
            )

        proposed, ruling = judged(call.args)
        proposal = Proposal(
            proposal_id=crossing.call_id, call_id=crossing.call_id, action=call.target, actor=proposed.actor,
            effect=proposed.effect, confidence=proposed.confidence,
            args=None if call.args is crossing.made and crossing.logged_args is not None else crossing.plain(call.args),
        )  # fmt: skip
        try:
            decision = self._log(call, proposal, ruling)
            if ruling.then == "hold" and (policy.reviewer == "none" or not call.handoff.may_ask_reviewer):
                nobody = ruling._replace(then="reject", why=f"{ruling.why}, and there is no reviewer to ask")
                decision = self._log(call, None, nobody)
        except TracestoreError as error:
            raise _denied(call, error) from None
        if decision.verdict == "approved":
            return None
        if decision.verdict == "rejected":
            raise refusal(call.target, decision)
        from tracestore.engine.running.oversight.held_call import HeldCall

        def forbids(args: dict[str, Any]) -> str | None:
            return other.why if (other := judged(args)[1]).then == "reject" else None

        if self._ends_at is not None and not callable(policy.reviewer):
            policy = replace(policy, timeout_s=min(policy.timeout_s, round(max(0, self._ends_at - time.time()) / 2, 2)))
        return HeldCall(self._store, policy, call, proposed, ruling, forbids)

    def _log(self, call: Call, proposal: Proposal | None, ruling: Ruling) -> Decision:
        crossing = call.crossing
        decision = Decision(
            proposal_id=crossing.call_id, verdict=ruling.verdict, authority=ruling.authority,
            method=ruling.method, note=ruling.why,
        )  # fmt: skip
        proposed = crossing.proposal_events(proposal) if proposal else []
        crossing.run.journal.write_or_raise([*proposed, decision], crossing.scope.lane)
        return decision

    @contextlib.contextmanager
    def _denying(self, call: Call) -> Any:
        try:
            yield
        except (TracestoreError, OSError) as error:
            with contextlib.suppress(TracestoreError):
                self._log(call, None, Ruling("reject", f"the review broke off: {error}"))
            raise _denied(call, error) from None
        except BaseException:  # Its task was cancelled, or the user interrupted.
            with contextlib.suppress(TracestoreError):
                self._log(call, None, _WITHDRAWN)
            raise

    def _reviewed(self, call: Call, review: "HeldCall") -> Call:
        decision, caller = review.decision, call.crossing.caller
        has_left = caller is not None and caller.has_left()
        if decision is None or (has_left and decision.verdict == "approved"):
            with self._denying(call):
                decision = self._log(call, None, _WITHDRAWN)
            if has_left:  # As when its task is cancelled: the caller never got a refusal, and nor may its replay.
                from asyncio import CancelledError

                raise CancelledError
        if decision.verdict == "approved" and not review.is_as_proposed():
            with self._denying(call):
                decision = self._log(call, None, Ruling("reject", "its arguments changed while it was held"))
        if decision.verdict == "aborted":
            self.has_aborted = True
            if self._session:
                self._session.claim(ABORTED)
        if decision.verdict != "approved":
            raise refusal(call.target, decision)
        return call.with_args(**review.changes) if review.changes else call


def _denied(call: Call, error: Exception) -> ToolError:
    return ToolError(f"The call to {call.target} did not run, since its approval could not be recorded: {error}")
