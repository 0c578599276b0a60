"""The MCP wrapper over standard input and output: one JSON-RPC message a line, each way."""

import contextlib
import os
import queue
import subprocess
import sys
import threading
from asyncio import CancelledError
from collections.abc import Sequence
from typing import Any

from tracestore.capture.mcp_messages import Message
from tracestore.dialects import sse
from tracestore.engine.running.joining.invitation import uninvited
from tracestore.engine.running.proxies.mcp.link import POLL_S, Link, failure, is_response
from tracestore.engine.running.proxies.mcp.mediator import Mediator, needs_answer, unreadable
from tracestore.errors import InputError
from tracestore.values import canonical, encode

_EXIT_S_MAX = 2.0
_SESSION = "stdio"

_writing = threading.Lock()


def _to_client(line: bytes) -> None:
    with _writing, contextlib.suppress(OSError, ValueError):
        sys.stdout.buffer.write(line.rstrip(b"\n") + b"\n")
        sys.stdout.buffer.flush()


def _parsed(line: bytes) -> Any:
    with contextlib.suppress(ValueError):
        return sse.read_json(line)
    return None


class _Server:
    """The real MCP server, as a child process."""

    def __init__(self, argv: Sequence[str], mediator: Mediator) -> None:
        try:
            # What the server does is inside its tools, so it is not captured on its own.
            self._process = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=uninvited(os.environ)
            )
        except OSError as error:
            raise InputError(f"cannot run {argv[0]}: {error.strerror}") from None
        self._mediator, self._lock = mediator, threading.Lock()
        self._waiting: dict[bytes, queue.SimpleQueue[Message]] = {}
        self._has_ended = False
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: Any) -> None:
        assert self._process.stdin is not None
        with self._lock, contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(sse.write_json(message) + b"\n")
            self._process.stdin.flush()

    def forward(self, request: Message, link: "_StdioLink") -> Message:
        key = canonical(encode(request["id"]))
        box = self._waiting[key] = queue.SimpleQueue()
        self.send(request)
        link.has_passed.set()
        while not (self._has_ended and box.empty()):
            with contextlib.suppress(queue.Empty):
                response = box.get(timeout=POLL_S)
                if not link.is_cancelled:
                    return response
            if link.is_cancelled:  # The server owes no response.
                self._waiting.pop(key, None)
                raise CancelledError
        return failure(request, "the MCP server has exited")

    def _listen(self) -> None:
        assert self._process.stdout is not None
        for line in self._process.stdout:
            message = _parsed(line)
            if is_response(message) and (box := self._waiting.pop(canonical(encode(message.get("id"))), None)):
                box.put(message)
            else:
                self._mediator.server_requests.overhear(message, _SESSION)
                _to_client(line)
        self._has_ended = True

    def close(self) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        for harder in (self._process.terminate, self._process.kill):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_S_MAX)
                return
            harder()


class _StdioLink(Link):
    session = _SESSION

    def __init__(self, server: _Server | None) -> None:
        self._server, self.is_live = server, server is not None
        self.has_passed = threading.Event()
        """Set once the client's next message may be read."""

    def forward(self, request: Message) -> Message:
        assert self._server is not None
        return self._server.forward(request, self)

    def tell_server(self, message: Any) -> None:
        assert self._server is not None
        self._server.send(message)

    def tell_client(self, message: Message) -> None:
        _to_client(sse.write_json(message))

    def on_hold(self) -> None:
        self.has_passed.set()


def serve_stdio(mediator: Mediator, argv: Sequence[str] | None) -> None:
    """Relay messages until the client closes our input. Without `argv`, every answer comes from the log."""
    server = _Server(argv, mediator) if argv else None

    def answer(message: Any, link: _StdioLink) -> None:
        try:
            if response := mediator.answer(message, link):
                link.tell_client(response)
        finally:
            link.has_passed.set()

    answering: list[threading.Thread] = []
    try:
        for line in filter(bytes.strip, sys.stdin.buffer):
            if refusal := unreadable(message := _parsed(line)):
                _to_client(sse.write_json(refusal))
            elif needs_answer(message):
                thread = threading.Thread(target=answer, args=[message, link := _StdioLink(server)], daemon=True)
                answering = [*filter(threading.Thread.is_alive, answering), thread]
                thread.start()
                link.has_passed.wait()  # The server gets messages in the order that they were sent, unless one is held.
            elif mediator.notice(message, _SESSION) and server:
                server.send(message)
    finally:
        mediator.hang_up()
        if server:
            server.close()
        for thread in answering:
            thread.join(_EXIT_S_MAX)
