"""The interactive view: offer the oldest held call, and decide it with a key."""

import time
from functools import partial
from typing import Any

import msgspec

from tracestore import InputError, Store, Update
from tracestore.cli.reports.conversation import call_text
from tracestore.cli.reports.text import short
from tracestore.cli.watch.keys import Keyboard
from tracestore.cli.watch.screen import LiveScreen
from tracestore.engine.running.oversight.approvals import Approval, pending_approvals, user_name

# A key that was meant for one call must not decide the next, so none counts until a call has been shown this long.
_SETTLING_S = 0.3
_BRIEF_CHARS_MAX = 36

_KEYS = (
    "a approve   r reject   t retry      x abort the run   (capitals add a note)",
    "m modify    i ask      d delegate   s skip            q quit",
)
_AT_ONCE = {"a": "approved", "r": "rejected", "t": "retry", "x": "aborted"}


class ReviewPrompt:
    """Shows updates as a `LiveScreen` does, and between them asks for a decision on each held call."""

    def __init__(self, screen: LiveScreen, keyboard: Keyboard, store: Store, by: str | None) -> None:
        self._by = by or user_name()
        self._screen, self._keyboard, self._store = screen, keyboard, store
        self._held: dict[tuple[str, str], None] = {}
        """The held calls of the runs that are watched, in the order in which they are offered."""
        self._offered: str | None = None

    def show(self, update: Update) -> None:
        self._screen.show(update)
        if update.held and update.proposal:
            key = update.run_id, update.proposal.proposal_id
            self._held.pop(key, None)
            if update.waits:
                self._held[key] = None
        elif update.ends:
            self._held = {key: None for key in self._held if key[0] != update.run_id}

    def wait(self, timeout_s: float) -> None:
        pending = {(one.run_id, one.proposal_id): one for one in pending_approvals(self._store)} if self._held else {}
        waiting = [pending[key] for key in self._held if key in pending and pending[key].assignee in (None, self._by)]
        self._offer(waiting)
        if (key := self._keyboard.key(timeout_s)) == "q":
            raise KeyboardInterrupt
        if key == "?":
            self._screen.say(*((line, "dim") for line in _KEYS))
        elif key and waiting:
            try:
                self._act(key, waiting[0])
            except InputError as error:
                self._screen.remark(str(error))

    def _offer(self, waiting: list[Approval]) -> None:
        if not waiting:
            self._offered = None
            self._screen.prompt(("No call waits for you. q quits ", "dim"))
            return
        approval = waiting[0]
        call = call_text(approval.tool, approval.request.args)
        if approval.id != self._offered:
            self._offered = approval.id
            # Whole, since a reviewer has to see all of what they allow.
            self._screen.say([(f"Allow in {short(approval.run_id)}? ", "bold yellow"), (call, "bold")])
            time.sleep(_SETTLING_S)
            self._keyboard.forget()
        brief = call if len(call) <= _BRIEF_CHARS_MAX else call[: _BRIEF_CHARS_MAX - 1] + "…"
        others = f" (1 of {len(waiting)})" if len(waiting) > 1 else ""
        self._screen.prompt([(brief, "bold yellow"), f"{others}: a approve, r reject, ? more "])

    def _act(self, key: str, approval: Approval) -> None:
        decide = partial(approval.decide, by=self._by)
        if key == "s":
            place = approval.run_id, approval.proposal_id
            self._held[place] = self._held.pop(place)
        elif key in _AT_ONCE:
            decide(_AT_ONCE[key])
        elif key == "m" and (typed := self._ask("arguments to change, as a JSON object")):
            decide("approved", args=_changes(typed))
        elif key == "i" and (typed := self._ask("question")):
            decide("question", note=typed)
        elif key == "d" and (typed := self._ask("delegate to")):
            decide("delegated", to=typed)
        elif key.lower() in _AT_ONCE and (typed := self._ask(f"why it is {_AT_ONCE[key.lower()]}")):
            decide(_AT_ONCE[key.lower()], note=typed)

    def _ask(self, question: str) -> str:
        self._screen.clear_prompt()
        return self._keyboard.line(f"{question} (nothing goes back): ")


def _changes(typed: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(typed, type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise InputError(f'nothing was decided: write an object such as {{"amount": 5}} ({error})') from None
