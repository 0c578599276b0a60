"""The MCP wrapper over standard input and output: one JSON-RPC message a line, each way."""

import contextlib
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Sequence
from functools import partial

from tracestore.dialects import sse
from tracestore.dialects.neutral import dig
from tracestore.engine.running.joining.invitation import uninvited
from tracestore.engine.running.proxies.mcp import Mediator, Message, failure, is_request
from tracestore.errors import InputError
from tracestore.values import canonical, encode

_EXIT_S_MAX = 2.0

_writing = threading.Lock()


def _to_client(line: bytes) -> None:
    with _writing, contextlib.suppress(OSError, ValueError):
        sys.stdout.buffer.write(line.rstrip(b"\n") + b"\n")
        sys.stdout.buffer.flush()


def _parsed(line: bytes) -> object:
    with contextlib.suppress(ValueError):
        return sse.read_json(line)
    return None


class _Server:
    """The real MCP server, as a child process."""

    def __init__(self, argv: Sequence[str]) -> None:
        try:
            # What the server does is inside its tools, so it is not captured on its own.
            self._process = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=uninvited(os.environ)
            )
        except OSError as error:
            raise InputError(f"cannot run {argv[0]}: {error.strerror}") from None
        self._lock = threading.Lock()
        self._waiting: dict[bytes, queue.SimpleQueue[Message | None]] = {}
        self._has_ended = False
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, line: bytes) -> None:
        assert self._process.stdin is not None
        with self._lock, contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(line.rstrip(b"\n") + b"\n")
            self._process.stdin.flush()

    def forward(self, request: Message, sent: threading.Event) -> Message:
        key = canonical(encode(request["id"]))
        box = self._waiting[key] = queue.SimpleQueue()
        self.send(sse.write_json(request))
        sent.set()
        return (None if self._has_ended else box.get()) or failure(request, "the MCP server has exited")

    def _listen(self) -> None:
        assert self._process.stdout is not None
        for line in self._process.stdout:
            message = _parsed(line)
            is_response = isinstance(message, dict) and "method" not in message
            if is_response and (box := self._waiting.pop(canonical(encode(dig(message, "id"))), None)):
                box.put(message)  # type: ignore[arg-type]
            else:
                _to_client(line)
        self._has_ended = True
        for box in list(self._waiting.values()):
            box.put(None)

    def close(self) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        for harder in (self._process.terminate, self._process.kill):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_S_MAX)
                return
            harder()


def serve_stdio(mediator: Mediator, argv: Sequence[str] | None) -> None:
    """Relay messages until the client closes our input. Without `argv`, every answer comes from the log."""
    server = _Server(argv) if argv else None
    answering: list[threading.Thread] = []

    def answer(request: Message, sent: threading.Event) -> None:
        try:
            _to_client(
                sse.write_json(
                    mediator.answer(request, partial(server.forward, sent=sent) if server else None, sent.set)
                )
            )
        finally:
            sent.set()

    try:
        for line in sys.stdin.buffer:
            if isinstance(message := _parsed(line), dict) and is_request(message):
                sent = threading.Event()
                answering = [
                    *filter(threading.Thread.is_alive, answering),
                    threading.Thread(target=answer, args=[message, sent], daemon=True),
                ]
                answering[-1].start()
                sent.wait()  # The server gets messages in the order that the client sent them, unless one is held.
                continue
            mediator.notice(message)
            if server:
                server.send(line)
    finally:
        mediator.hang_up()
        if server:
            server.close()
        for thread in answering:
            thread.join(_EXIT_S_MAX)
