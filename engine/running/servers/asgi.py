"""Record an ASGI app's requests. Each message passes as it comes."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from tracestore.engine.running.servers.served import Served, finish_lingering
from tracestore.engine.running.servers.sites import Site, opened
from tracestore.events import Request

if TYPE_CHECKING:
    from tracestore.engine.running.servers.player import Played

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

# Time for an app to notice that its client has left, before it asks the model for more than was recorded.
_LEAVING_S = 0.05


class AsgiApp:
    """An ASGI app whose requests get runs."""

    def __init__(self, app: Any, site: Site, *, is_inner: bool = False, follows_lifespan: bool = True) -> None:
        """One that `is_inner` may be inside another. Unless it `follows_lifespan`, its server calls `ready`."""
        self.app, self._site, self._is_inner, self._follows_lifespan = app, site, is_inner, follows_lifespan

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("app"), name)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" and self._follows_lifespan:
            await self._live(scope, receive, send)
        elif scope["type"] == "http" and (served := opened(self._site, partial(_head, {**scope}), self._is_inner)):
            await self._serve(served, scope, receive, send)
        else:
            await self.app(scope, receive, send)

    def ready(self, state: Message | None, port: int | None = None) -> None:
        with contextlib.suppress(RuntimeError):  # Under trio there is no way in from another thread.
            loop = asyncio.get_running_loop()
            self._site.ready(
                lambda played: asyncio.run_coroutine_threadsafe(self._play(played, state), loop).result(), port
            )

    async def _live(self, scope: Message, receive: Receive, send: Send) -> None:
        pending = [self._site.starting()]

        def started(*, is_well: bool) -> None:
            if pending:
                pending.pop()()
                if is_well:
                    self.ready(scope.get("state"))

        async def noting(message: Message) -> None:
            if message["type"].startswith("lifespan.startup."):
                started(is_well=message["type"].endswith("complete"))
            else:
                finish_lingering()
            await send(message)

        try:
            await self.app(scope, receive, noting)
        finally:
            started(is_well=True)  # An app that has no lifespan returns or raises at once.

    async def _serve(self, served: Served, scope: Message, receive: Receive, send: Send) -> None:
        async def receiving() -> Message:
            message = await receive()
            served.received.add(message.get("body", b""))
            return message

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                if not isinstance(headers := message.get("headers", ()), list | tuple):  # It can be read only once.
                    message = {**message, "headers": (headers := list(headers))}
                served.respond(message["status"], _decoded(headers))
            elif message["type"] in ("http.response.body", "http.response.pathsend"):
                served.sent.add(message.get("body", b""))
                served.is_answered = not message.get("more_body")
            await send(message)

        try:
            with served:
                await self.app(scope, receiving, sending)
        finally:
            served.end()

    async def _play(self, played: "Played", state: Message | None) -> None:
        served, is_over = played.begin(), asyncio.Event()
        unread = [{"type": "http.request", "body": played.body, "more_body": False}]

        async def receive() -> Message:
            if unread:
                return unread.pop()
            await is_over.wait()
            return {"type": "http.disconnect"}

        async def send(message: Message) -> None:
            if served.is_answered:
                is_over.set()
            elif played.leaves_after is not None and served.sent.size >= played.leaves_after and not is_over.is_set():
                is_over.set()
                await asyncio.sleep(_LEAVING_S)

        with contextlib.suppress(BaseException):  # The run has it.
            await self._serve(served, _scope(played.request, state), receive, send)


def _decoded(headers: Iterable[tuple[bytes, bytes]]) -> Iterable[tuple[str, str]]:
    return ((name.decode("latin-1"), value.decode("latin-1")) for name, value in headers)


def _head(scope: Message) -> Request:
    host, port = scope.get("server") or (None, None)
    return Request(
        method=scope["method"],
        path=raw.decode("latin-1").partition("?")[0] if (raw := scope.get("raw_path")) else quote(scope["path"]),
        query=scope.get("query_string", b"").decode("latin-1"),
        headers=list(_decoded(scope["headers"])),
        scheme=scope.get("scheme", "http"),
        root_path=scope.get("root_path", ""),
        host=host,
        port=port,
        client=(scope.get("client") or [None])[0],
    )


def _scope(request: Request, state: Message | None) -> Message:
    return {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.3"},
        "http_version": "1.1",
        "method": request.method,
        "scheme": request.scheme,
        "path": unquote(request.path),
        "raw_path": request.path.encode("latin-1", "replace"),
        "query_string": request.query.encode("latin-1", "replace"),
        "root_path": request.root_path,
        "headers": [(name.encode("latin-1"), value.encode("latin-1", "replace")) for name, value in request.headers],
        "client": request.client and (request.client, 0),
        "server": request.host and (request.host, request.port),
        "state": dict(state or {}),
    }
