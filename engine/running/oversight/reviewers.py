"""Reviewers inside the agent's process. They decide through the mailbox too, so whoever is first counts."""

import asyncio
import contextlib
import contextvars
import inspect
import json
import select
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from tracestore.capture.seams import warn_once
from tracestore.engine.running.oversight.approvals import Approval
from tracestore.engine.support.text import escaped
from tracestore.errors import InputError
from tracestore.recording import scope
from tracestore.values import to_text

_KEYS = {"y": "approve", "n": "reject", "m": "modify", "r": "retry", "q": "ask", "d": "delegate", "x": "abort"}
_MENU = "y approve, n reject, m modify {JSON}, r retry, q ask TEXT, d delegate NAME, x abort. A note may follow."
_POLL_S = 0.1

_terminal = threading.Lock()


def consult(reviewer: Any, approval: Approval, loop: asyncio.AbstractEventLoop | None) -> None:
    """Ask a reviewer in the background. An async one runs on the agent's `loop`, if the held call leaves it free."""
    if reviewer == "mailbox":
        return
    ask = _at_terminal if reviewer == "terminal" else partial(_by_function, reviewer, loop)

    def review() -> None:
        scope.leave()  # What a reviewer asks of a model or a tool is no part of the agent's run.
        ask(approval)

    threading.Thread(target=contextvars.Context().run, args=[review], daemon=True).start()


def _by_function(reviewer: Callable[[Approval], Any], loop: Any, approval: Approval) -> None:
    """Ask a function, which gives a bool, a dict, a model's reply, or None if it has decided or leaves that open."""
    name = getattr(reviewer, "__name__", type(reviewer).__name__)
    try:
        if inspect.iscoroutine(reply := reviewer(approval)):
            reply = asyncio.run_coroutine_threadsafe(reply, loop).result() if loop else asyncio.run(reply)
        if isinstance(reply, bool):
            approval.decide("approved" if reply else "rejected", by=name)
        elif reply is not None:
            by = reply.get("by", name) if isinstance(reply, dict) else name
            approval.answer(reply, by=by, by_agent=isinstance(reply, str))
    except BaseException as error:
        with contextlib.suppress(InputError):  # Someone else has decided.
            approval.decide("rejected", by=name, note=f"the reviewer failed with {type(error).__name__}: {error}")


def _at_terminal(approval: Approval) -> None:
    try:
        terminal = open("/dev/tty", "r+b", buffering=0)  # noqa: PTH123, SIM115
    except OSError:
        return warn_once("there is no terminal to ask at, so held calls wait for `tracestore approvals`")
    with _terminal, terminal:
        import termios

        termios.tcflush(terminal, termios.TCIFLUSH)  # What was typed before it was shown is no answer to it.
        shown = f"{approval.tool} {to_text(approval.request.args)}", f"is held: {approval.why}", _MENU
        text = "\n".join(map(escaped, shown))
        while approval.is_waiting:
            terminal.write(f"\n{text}\n> ".encode())
            while approval.is_waiting and not select.select([terminal], [], [], _POLL_S)[0]:
                pass
            if not approval.is_waiting or not (line := terminal.readline()):
                return None
            try:
                return _typed(approval, line.decode(errors="replace"))
            except (InputError, ValueError) as error:
                text = escaped(str(error))
    return None


def _typed(approval: Approval, line: str) -> None:
    word, _, rest = line.strip().partition(" ")
    if (option := _KEYS.get(word.lower()) or {"yes": "approve", "no": "reject"}.get(word.lower())) is None:
        raise InputError(_MENU)
    if option == "modify":
        return approval.decide(option, args=json.loads(rest))
    return approval.decide(option, to=rest) if option == "delegate" else approval.decide(option, note=rest or None)
