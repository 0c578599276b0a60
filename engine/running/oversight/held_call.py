"""One held call's wait for its decision."""

import asyncio
import contextlib
import hashlib
import os
import shlex
import time
from _thread import start_new_thread
from collections.abc import Callable, Generator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from tracestore.engine.running.oversight import mailbox
from tracestore.engine.running.oversight.approvals import VERDICTS, Approval, digest_of
from tracestore.engine.running.oversight.policy import Policy, Proposed, Ruling
from tracestore.engine.running.oversight.reviewers import consult
from tracestore.engine.support.text import escaped
from tracestore.events import Decision
from tracestore.recording.sources import Call
from tracestore.values import decode, encode, printable

_ON_TIMEOUT = {"reject": "rejected", "approve": "approved", "abort": "aborted"}
_PAUSE_S_MIN, _PAUSE_S_MAX = 0.002, 0.05


class HeldCall:
    """A call that a policy holds, from its announcement to its decision."""

    decision: Decision | None = None
    """The decision that settled it, which is in the log."""

    def __init__(
        self, store: Path, policy: Policy, call: Call, proposed: Proposed, ruling: Ruling, forbids: Callable[[Any], Any]
    ) -> None:
        """`forbids` says why the policy rejects these other arguments, if it does."""
        self._store, self._policy, self._call, self._ruling, self._forbids = store, policy, call, ruling, forbids
        self._made, self._journal = encode(call.args), call.crossing.run.journal
        shown = self._journal.redactor.clean(self._made) if self._journal.redactor else self._made
        why = self._journal.redactor.clean(ruling.why) if self._journal.redactor else ruling.why
        run_id, call_id = self._journal.run_id, call.crossing.call_id
        digest, now = digest_of(call.target, shown), time.time()
        self._request = mailbox.HoldRequest(
            id=hashlib.sha256(f"{run_id} {call_id} {digest}".encode()).hexdigest()[:10],
            run_id=run_id,
            proposal_id=call_id,
            tool=call.target,
            args=shown,
            digest=digest,
            effect=proposed.effect,
            actor=proposed.actor,
            confidence=proposed.confidence,
            why=why,
            policy=policy.name,
            held_at=now,
            expires_at=now + policy.timeout_s,
            on_timeout=policy.on_timeout,
        )
        self._started, self._assignee = time.monotonic(), ""
        self.changes: dict[str, Any] = {}

    def pauses(self, loop: asyncio.AbstractEventLoop | None = None) -> Generator[float, None, None]:
        """The pauses to make until the call is decided. The caller sleeps for each, in its own way."""
        policy, pause = self._policy, _PAUSE_S_MIN
        with contextlib.closing(mailbox.Mailbox(self._store, self._request)) as box:
            self._announce()
            consult(policy.reviewer, Approval(self._store, self._request), loop)
            if caller := self._call.crossing.caller:
                caller.on_hold()
            while not self.is_withdrawn:
                if (letter := box.peek()) and (yield from self._settles(box, letter)):
                    return
                if time.monotonic() - self._started >= policy.timeout_s:
                    verdict, note = _ON_TIMEOUT[policy.on_timeout], f"nobody decided within {policy.timeout_s:g} s"
                    box.post(mailbox.Letter(verdict, self._request.digest, note=note, timed_out=True))
                else:
                    yield (pause := min(pause * 1.5, _PAUSE_S_MAX))

    @property
    def is_withdrawn(self) -> bool:
        crossing = self._call.crossing
        return not crossing.run.is_open or bool(crossing.caller and crossing.caller.has_left())

    def _announce(self) -> None:
        if self._policy.reviewer == "mailbox":
            command = shlex.join(["tracestore", "approvals", "approve", self._request.id, "--store", str(self._store)])
            with contextlib.suppress(OSError):
                text = escaped(
                    f"tracestore: {self._request.tool} is held: {self._request.why}. To let it run: {command}"
                )
                os.write(2, f"{text}\n".encode())

    def _settles(self, box: mailbox.Mailbox, letter: mailbox.Letter) -> Generator[float, None, bool]:
        if refusal := self._refusal(letter):
            box.acknowledge(" ".join(refusal.split()))
            return False
        changes = decode(letter.args) or {}
        decision = Decision(
            proposal_id=self._request.proposal_id, verdict=letter.verdict, authority=self._ruling.authority,
            method=self._ruling.method, by=letter.by, by_agent=letter.by_agent, timed_out=letter.timed_out,
            note=letter.note, to=letter.to, args=encode({**self._call.args, **changes}) if changes else None,
            latency_ms=round((time.monotonic() - self._started) * 1000, 3),
        )  # fmt: skip
        self._journal.write_or_raise([decision], self._call.crossing.scope.lane)
        yield from self._syncing()
        self._assignee, self.changes = letter.to or "", changes
        self.decision = None if letter.verdict == "delegated" else decision
        box.acknowledge(mailbox.TAKEN, is_open=letter.verdict == "delegated")
        return letter.verdict != "delegated"

    def _syncing(self) -> Generator[float, None, None]:
        """The pauses to make until the decision is on disk. Another thread waits for that, to leave a loop free."""
        synced: Future[None] = Future()

        def sync() -> None:
            try:
                self._journal.log.append(b"", sync=True)
                synced.set_result(None)
            except BaseException as error:
                synced.set_exception(error)

        start_new_thread(sync, ())  # One of `threading` would be taken for the agent's.
        while not synced.done():
            yield _PAUSE_S_MIN
        synced.result()

    def _refusal(self, letter: mailbox.Letter) -> str | None:
        if letter.verdict not in VERDICTS or not isinstance(letter.args, dict | None):
            return "it is no decision"
        if letter.digest != self._request.digest:
            return "it is for other arguments than those of the call"
        if self._assignee and letter.by != self._assignee and not letter.timed_out:
            return f"the call was delegated to {self._assignee}"
        changes = decode(letter.args) or {}
        if unknown := [name for name in changes if name not in self._call.args]:
            return f"the call has no argument {printable(unknown[0])}"
        why = changes and self._forbids({**self._call.args, **changes})
        return f"the policy rejects those arguments: {why}" if why else None

    def is_as_proposed(self) -> bool:
        """Whether the arguments are unchanged. The agent's other threads and tasks may change one in place."""
        return digest_of("", encode(self._call.args)) == digest_of("", self._made)
