"""The model calls on one websocket. Each request crosses the boundary as a streamed one over HTTP would.

The agent holds a stand-in for its connection. A replay opens the real one only when a call has to go live.
"""

import asyncio
import contextlib
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import Any
from weakref import WeakSet

from websockets.exceptions import ConnectionClosed, ConnectionClosedError, ConnectionClosedOK
from websockets.frames import Close
from websockets.protocol import State

from tracestore import dialects
from tracestore.capture import connections, sockets
from tracestore.capture.http.messages import Body, Request
from tracestore.capture.seams import Clearance, capturing
from tracestore.capture.traffic import ANY_CALL, RequestHead
from tracestore.dialects import responses_socket, sse
from tracestore.dialects.framing import data_of, json_object
from tracestore.dialects.json_text import write_json
from tracestore.dialects.responses_stream import STREAMING
from tracestore.errors import ToolError, ToolTimeout
from tracestore.events import Gap
from tracestore.recording.model_calls import ModelCrossing, ModelRequest, body_value
from tracestore.recording.scope import Scope, current
from tracestore.recording.sources import Reply

# A reader that waits for the server looks up this often, since another thread's call may be answered without it.
_WAIT_S = 0.05
_NORMAL = Close(1000, "")

Message = str | bytes

stood_in_for: WeakSet[Any] = WeakSet()
"""The real connections whose messages have been judged by the time that they are sent."""


class _Call:
    """A request whose reply the agent has yet to read to its end."""

    def __init__(self, lane: Any) -> None:
        self.lane = lane
        self.inbox: deque[tuple[bytes, Message]] = deque()
        """What the server has sent for it: each message as a server-sent event, and as it came."""
        self.is_awaited = False
        """Whether the server has more to send for it."""
        self.latest: tuple[bytes, Message] = (b"", b"")
        self.body = Body(())
        self.splitter = sse.SSE.splitter()

    def take(self) -> bytes:
        self.latest = self.inbox.popleft()
        return self.latest[0]


class _StandIn:
    """What the two kinds of connection share, which is all but the waiting."""

    def __init__(self, scope: Scope, handshake: Request, connect: Callable[[], Any]) -> None:
        self._scope, self._handshake, self._connect = scope, handshake, connect
        self._real: Any = None
        self._sent: list[_Call] = []
        """The calls that the server has yet to answer."""
        self._open: list[_Call] = []
        self._ready: deque[Message] = deque()
        self._closed: ConnectionClosed | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    @property
    def state(self) -> State:
        return State.CLOSED if self._closed else self._real.state if self._real else State.OPEN

    def _crossing(self, message: Any, ask: Callable[[_Call, Any], Any]) -> tuple[ModelCrossing, _Call] | None:
        """The call that a message makes. Any other message is a gap, or is refused."""
        if self._closed:
            raise self._closed
        scope, handshake = capturing(), self._handshake
        if scope and (made := responses_socket.request_in(message)):
            path, call = handshake.url.path, _Call(made[1])
            endpoint = dialects.at_endpoint(path)
            if endpoint and (request := ModelRequest.read(scope, endpoint, write_json(made[0]), path)):

                def execute(changed: dict[str, Any] | None) -> Any:
                    if changed is None:
                        return ask(call, message)
                    return ask(call, responses_socket.message_for(endpoint.addressed(path, changed)[1], call.lane))

                return ModelCrossing(scope, request, execute, handshake.bare_url, 1), call
        if not sockets.may_use(handshake.address, RequestHead("GET", handshake.url.path, upgrades=True)):
            raise ConnectionRefusedError(connections.refusal(handshake.address))
        return None

    @contextlib.contextmanager
    def _sending(self, call: _Call) -> Iterator[None]:
        call.is_awaited = True
        self._sent.append(call)
        try:
            yield
        except BaseException:
            self._sent.remove(call)
            raise

    @contextlib.contextmanager
    def _as_librarys_errors(self) -> Iterator[None]:
        try:
            yield
        except ToolTimeout as fault:
            raise TimeoutError(str(fault)) from None
        except ToolError:
            self._closed = ConnectionClosedError(None, None)
            raise self._closed from None

    def _answered(self, call: _Call, reply: Reply) -> None:
        if reply.stream is None:
            event = responses_socket.error_event(reply.status, body_value(reply.content))
            self._ready.append(responses_socket.in_lane(event, call.lane))
        else:
            call.body = Body(reply.stream)
            self._open.append(call)

    def _due(self) -> _Call | None:
        """A call whose reply can be read without waiting for the server."""
        lanes = []
        for call in list(self._open):
            if call.lane not in lanes and (call.inbox or not call.is_awaited):
                return call
            lanes.append(call.lane)
        return None

    def _route(self, message: Message) -> None:
        event = json_object(message)
        lane = responses_socket.lane_of(event)
        call = next((call for call in list(self._sent) if call.lane == lane), None)
        if call is None or event is None:
            if responses_socket.starts_a_response(event):
                detail = "a response that no captured request had asked for came on a websocket"
                self._scope.log(Gap(kind="connection", detail=detail, hides=ANY_CALL))
            self._ready.append(message)
            return
        data = message.encode() if isinstance(message, str) else message
        call.inbox.append((b"data: %s\n\n" % data.replace(b"\n", b" ").replace(b"\r", b" "), message))
        if STREAMING.is_last(event):
            call.is_awaited = False
            self._sent.remove(call)

    def _lost(self, error: ConnectionClosed) -> None:
        self._closed = self._closed or error
        while self._sent:
            self._sent.pop().is_awaited = False

    def _hand_on(self, call: _Call, piece: bytes) -> bool:
        """Make a piece of a reply ready for the agent. True if it was the last."""
        if piece and piece == call.latest[0]:
            self._ready.append(call.latest[1])
            is_last = not (call.is_awaited or call.inbox) and STREAMING.is_last(json_object(call.latest[1]) or {})
        else:
            events = data_of(call.splitter.add(piece))
            self._ready.extend(responses_socket.in_lane(event, call.lane) for event in events)
            is_last = any(map(STREAMING.is_last, events))
        if not piece:  # Only the end of the connection cuts a reply short.
            self._closed = self._closed or ConnectionClosedError(None, None)
        if is_last or not piece:
            with contextlib.suppress(ValueError):  # Another thread has closed the connection.
                self._open.remove(call)
        return is_last

    def _next(self, decode: bool | None) -> Message:
        message = self._ready.popleft()
        if isinstance(message, str):
            return message.encode() if decode is False else message
        return message.decode() if decode else message

    def _left(self) -> list[_Call]:
        """Mark the connection as closed by the agent, and give the calls that were still open."""
        self._closed = self._closed or ConnectionClosedOK(_NORMAL, _NORMAL, False)
        calls, self._open = self._open, []
        return calls


class Connection(_StandIn):
    """Stands for a connection of `websockets.sync`. One thread may read while others send."""

    def __init__(self, scope: Scope, handshake: Request, connect: Callable[[], Any]) -> None:
        super().__init__(scope, handshake, connect)
        self._opening, self._reading, self._changed = threading.Lock(), threading.Lock(), threading.Event()

    def open(self) -> Any:
        with self._opening, Clearance(current()):
            if self._real is None:
                self._real = self._connect().__enter__()
                stood_in_for.add(self._real)
        return self._real

    def send(self, message: Any, *args: Any, **kwargs: Any) -> None:
        if (made := self._crossing(message, partial(self._ask, args, kwargs))) is None:
            self.open().send(message, *args, **kwargs)
        else:
            with self._as_librarys_errors():
                self._answered(made[1], made[0].call())
        self._changed.set()

    def _ask(self, args: Any, kwargs: Any, call: _Call, message: Message) -> Reply:
        with self._sending(call):
            self.open().send(message, *args, **kwargs)
        return Reply(200, [("content-type", sse.MEDIA_TYPE)], stream=self._pieces(call))

    def _pieces(self, call: _Call) -> Iterator[bytes]:
        while call.is_awaited or call.inbox:
            if call.inbox:
                yield call.take()
            else:
                self._wait(_WAIT_S)

    def _wait(self, wait_s: float) -> None:
        if self._real is None or not self._reading.acquire(blocking=False):
            self._changed.wait(wait_s)
            return self._changed.clear()
        try:
            self._route(self._real.recv(wait_s))
        except ConnectionClosed as error:
            self._lost(error)
        except TimeoutError:
            pass
        finally:
            self._reading.release()
        return None

    def recv(self, timeout: float | None = None, decode: bool | None = None) -> Message:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        left_s = _WAIT_S
        while not self._ready:
            if call := self._due():
                if self._hand_on(call, call.body.next()):
                    call.body.close()
            elif self._closed:
                raise self._closed
            elif left_s <= 0:
                raise TimeoutError(f"timed out in {timeout:.1f}s")
            else:
                left_s = deadline - time.monotonic()
                self._wait(max(min(left_s, _WAIT_S), 0))
        return self._next(decode)

    def recv_streaming(self, decode: bool | None = None) -> Iterator[Message]:
        yield self.recv(decode=decode)

    def __iter__(self) -> Iterator[Message]:
        with contextlib.suppress(ConnectionClosedOK):
            while True:
                yield self.recv()

    def close(self, *args: Any, **kwargs: Any) -> None:
        for call in self._left():
            with contextlib.suppress(ValueError):  # Another thread is in the middle of reading it.
                call.body.close()
        if self._real is not None:
            self._real.close(*args, **kwargs)
        self._changed.set()

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncConnection(_StandIn):
    """Stands for a connection of `websockets.asyncio`."""

    def __init__(self, scope: Scope, handshake: Request, connect: Callable[[], Any]) -> None:
        super().__init__(scope, handshake, connect)
        self._opening, self._reading, self._changed = asyncio.Lock(), asyncio.Lock(), asyncio.Event()

    async def open(self) -> Any:
        async with self._opening:
            if self._real is None:
                with Clearance(current()):
                    self._real = await self._connect()
                stood_in_for.add(self._real)
        return self._real

    async def send(self, message: Any, *args: Any, **kwargs: Any) -> None:
        if (made := self._crossing(message, partial(self._ask, args, kwargs))) is None:
            await (await self.open()).send(message, *args, **kwargs)
        else:
            with self._as_librarys_errors():
                self._answered(made[1], await made[0].call_async())
        self._changed.set()

    async def _ask(self, args: Any, kwargs: Any, call: _Call, message: Message) -> Reply:
        with self._sending(call):
            await (await self.open()).send(message, *args, **kwargs)
        return Reply(200, [("content-type", sse.MEDIA_TYPE)], stream=self._pieces(call))

    async def _pieces(self, call: _Call) -> AsyncIterator[bytes]:
        while call.is_awaited or call.inbox:
            if call.inbox:
                yield call.take()
            else:
                await self._wait()

    async def _wait(self) -> None:
        try:
            async with asyncio.timeout(_WAIT_S):
                if self._real is None or self._reading.locked():
                    await self._changed.wait()
                    return self._changed.clear()
                async with self._reading:
                    self._route(await self._real.recv())
        except ConnectionClosed as error:
            self._lost(error)
        except TimeoutError:
            pass
        return None

    async def recv(self, decode: bool | None = None) -> Message:
        while not self._ready:
            if call := self._due():
                if self._hand_on(call, await call.body.next_async()):
                    await call.body.aclose()
            elif self._closed:
                raise self._closed
            else:
                await self._wait()
        return self._next(decode)

    async def recv_streaming(self, decode: bool | None = None) -> AsyncIterator[Message]:
        yield await self.recv(decode)

    async def __aiter__(self) -> AsyncIterator[Message]:
        with contextlib.suppress(ConnectionClosedOK):
            while True:
                yield await self.recv()

    async def close(self, *args: Any, **kwargs: Any) -> None:
        for call in self._left():
            with contextlib.suppress(RuntimeError):  # Another task is in the middle of reading it.
                await call.body.aclose()
        if self._real is not None:
            await self._real.close(*args, **kwargs)
        self._changed.set()

    async def __aenter__(self) -> "AsyncConnection":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
