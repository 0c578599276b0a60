"""The requests that a server of 2025-11-25 or earlier makes of its client while a call waits."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tracestore.capture.mcp_messages import Message
from tracestore.capture.mcp_questions import ELICITATION, SAMPLING, Questions
from tracestore.engine.running.proxies.mcp.link import POLL_S, Link, is_request, own_request
from tracestore.values import canonical, encode


class _Asked(NamedTuple):
    log_answer: Callable[[Any], None]
    answered: threading.Event | None = None
    """Only a request that the wrapper made in the server's place has this."""


class ServerRequests:
    """Logs them as they pass, and makes them again for a call that is answered from the log."""

    def __init__(self) -> None:
        self._waiting: dict[Link, Questions] = {}
        self._asked: dict[bytes, _Asked] = {}

    @contextlib.contextmanager
    def watching(self, link: Link, questions: Questions) -> Iterator[None]:
        self._waiting[link] = questions
        try:
            yield
        finally:
            del self._waiting[link]

    def overhear(self, message: Any, session: str | None, link: Link | None = None) -> None:
        """Take note of a server's message. Unless it came on a `link`'s own stream, the newest call is taken to ask."""
        if not is_request(message) or message["method"] not in (ELICITATION, SAMPLING):
            return
        for other, questions in reversed(list(self._waiting.items())):
            if other is link or (link is None and other.session == session):
                self._asked[_key(session, message)] = _Asked(questions.log_request(message))
                return

    def take_response(self, response: Message, session: str | None) -> bool:
        """Take note of a client's response, and say whether the server should get it."""
        if (asked := self._asked.pop(_key(session, response), None)) is None:
            return True
        asked.log_answer(response.get("result"))
        if asked.answered:
            asked.answered.set()
        return asked.answered is None

    def ask_again(self, link: Link, questions: Questions) -> None:
        for due in questions.due:
            request, answered = own_request(due["method"], due["params"]), threading.Event()
            self._asked[_key(link.session, request)] = _Asked(questions.log_request(request), answered)
            link.tell_client(request)
            link.on_hold()
            while not answered.wait(POLL_S):
                if link.has_left():
                    return


def _key(session: str | None, message: Message) -> bytes:
    return canonical(encode([session, message.get("id")]))
