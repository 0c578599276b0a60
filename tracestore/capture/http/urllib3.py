"""urllib3 1.26 and 2, and so requests and botocore: at each attempt, before its connection is opened."""

import sys
from functools import partial
from http.client import HTTPConnection
from typing import Any

from tracestore.capture.http.exchange import Exchange, is_watched
from tracestore.capture.http.http_client import parsed, pieces_of, unread, url_of
from tracestore.capture.http.messages import Body, Fields, Request, field
from tracestore.capture.seams import Replacement, seam
from tracestore.recording.sources import Reply

_TUNNEL = "_tracestore_tunnel"


def adapt(pools: Any) -> None:
    @seam(pools.HTTPSConnectionPool, "_prepare_proxy", is_watched)
    def _(original: Any, pool: Any, connection: Any) -> Replacement:
        """Put off the tunnel through the user's proxy until a request is known to go live."""
        if not isinstance(connection, HTTPConnection):
            return None
        return partial(setattr, connection, _TUNNEL, partial(original, pool, connection))

    @seam(pools.HTTPConnectionPool, "_make_request", is_watched)
    def _(original: Any, pool: Any, connection: Any, method: str, url: str, **options: Any) -> Replacement:
        if not isinstance(connection, HTTPConnection):
            return None
        return _Exchange(original, pool, connection, method, url, options).run


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


class _Exchange(Exchange):
    knows_address = False

    def __init__(self, send: Any, pool: Any, connection: Any, method: str, url: str, options: dict[str, Any]) -> None:
        self._send = partial(send, pool, connection)
        self._pool, self._connection, self._url, self._options = pool, connection, url, options
        self._urllib3 = sys.modules["urllib3"]
        self._is_old = "preload_content" not in options  # 1.26 gives `http.client`'s response, and wraps it later.
        headers = [(_text(name), _text(value)) for name, value in (options.get("headers") or {}).items()]
        super().__init__(Request(method.upper(), url_of(pool.scheme, pool.host, pool.port, url), headers))

    def read_body(self) -> bytes:
        body = self._options.get("body")
        content = b"".join(pieces_of(body, "latin-1" if self._is_old else "utf-8"))
        if not (body is None or isinstance(body, str | bytes)):
            self._options["body"] = content
            is_sized = field(self.request.headers, "content-length") or isinstance(body, bytearray | memoryview)
            self._options["chunked"] = self._options.get("chunked") or not is_sized
        return content

    def send(self, request: Request) -> Any:
        url, options = self._url, dict(self._options)
        if request is not self.request:
            if request.address != self.request.address and url.startswith("/"):
                raise self.error(f"this connection does not lead to {request.address}", is_timeout=False)
            url = request.target if url.startswith("/") else request.url.geturl()
            options["headers"] = dict(request.headers)
            if request.body is not None:
                options |= {"body": request.body, "chunked": False}
        if self.is_captured and not self._is_old:
            options |= {"preload_content": False, "decode_content": False, "response_conn": None}
        if open_tunnel := vars(self._connection).pop(_TUNNEL, None):
            open_tunnel()
        return self._send(request.method, url, **options)

    def receive(self, response: Any) -> tuple[int, Fields, Body]:
        return unread(response if self._is_old else response._fp, response)

    def respond(self, reply: Reply) -> Any:
        vars(self._connection).pop(_TUNNEL, None)
        inner, options = parsed(reply, self.live, self.request.method), self._options
        if self._is_old:
            return inner
        response = self._urllib3.HTTPResponse(
            body=inner,
            headers=self._urllib3.HTTPHeaderDict(inner.msg.items()),
            status=inner.status,
            version=inner.version,
            reason=inner.reason,
            original_response=inner,
            request_method=self.request.method,
            request_url=self._url,
            **{name: options[name] for name in ("preload_content", "decode_content")},
            enforce_content_length=options.get("enforce_content_length", True),
        )
        response.retries, response._connection, response._pool = (
            options["retries"],
            options["response_conn"],
            self._pool,
        )
        response.version_string = "HTTP/1.1"
        response._sock_shutdown = getattr(self.live, "_sock_shutdown", None) or (lambda how: None)
        return response

    def error(self, message: str, *, is_timeout: bool) -> BaseException:
        errors = self._urllib3.exceptions
        error: BaseException = (
            errors.ReadTimeoutError(self._pool, self._url, message)
            if is_timeout
            else errors.NewConnectionError(self._connection, message)
        )
        return error
