"""OTLP/HTTP as an ASGI application. A sender tries again after a 503, and after no other answer given here."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Executor
from functools import partial
from http import HTTPStatus
from typing import Any

import msgspec

from tracestore.dialects.neutral import Body, dig
from tracestore.dialects.otel import protobuf
from tracestore.engine.exchange.receiver.guard import Refusal, check_sender
from tracestore.engine.exchange.receiver.intake import Intake
from tracestore.errors import InputError, LimitError, StoreError

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]

_PATH = "/v1/traces"
_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_OTHER_SIGNALS = {"/v1/logs": "logs", "/v1/metrics": "metrics"}

# Together with the limit on a body, these bound the memory that senders can hold.
_REQUESTS_AT_ONCE_MAX = 32
_BODY_SECONDS_MAX = 60


class Endpoint:
    def __init__(self, intake: Intake, worker: Executor, token: str | None, say: Callable[[str], None]) -> None:
        """Few SDKs show why a request was refused, so `say` is told too."""
        self._intake, self._worker, self._token, self._say = intake, worker, token, say
        self._under_way = 0

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        is_binary = media_type == _PROTOBUF
        status, extra = HTTPStatus.OK, dict[str, str]()
        try:
            self._check(scope["method"], scope["path"].rstrip("/"), media_type, headers)
            response = await self._accept(receive, headers, is_binary)
            if cause := dig(response, "partialSuccess", "errorMessage"):
                self._say(f"refused a span: {cause}")
            body = protobuf.write_response(response) if is_binary else msgspec.json.encode(response)
        except Refusal as refusal:
            self._say(f"refused a request: {(message := refusal.message)}")
            status, extra = refusal.status, refusal.headers
            body = protobuf.write_status(message) if is_binary else msgspec.json.encode({"message": message})
        fields = {"content_type": _PROTOBUF if is_binary else _JSON, "content_length": str(len(body)), **extra}
        pairs = [(name.replace("_", "-").encode(), value.encode()) for name, value in fields.items()]
        await send({"type": "http.response.start", "status": status.value, "headers": pairs})
        await send({"type": "http.response.body", "body": body})

    def _check(self, method: str, path: str, media_type: str, headers: Mapping[str, str]) -> None:
        if method == "PRI" or media_type.startswith("application/grpc"):  # HTTP/2 opens with this method.
            message = "gRPC is not served: use an OTLP/HTTP exporter, or set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, message, connection="close")
        check_sender(headers, self._token)
        if signal := _OTHER_SIGNALS.get(path):
            message = f"only traces are kept. To stop sending {signal}, set OTEL_{signal.upper()}_EXPORTER=none"
            raise Refusal(HTTPStatus.NOT_FOUND, message)
        if path != _PATH:
            raise Refusal(HTTPStatus.NOT_FOUND, f"spans go to the path {_PATH}")
        if method != "POST":
            raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "spans are sent with POST", allow="POST")
        if media_type not in (_JSON, _PROTOBUF):
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"the Content-Type must be {_PROTOBUF} or {_JSON}")
        if _encoding(headers) not in ("gzip", "identity"):
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "the only compression is gzip", accept_encoding="gzip")
        if self._under_way >= _REQUESTS_AT_ONCE_MAX:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "too many requests are under way", retry_after="1")

    async def _accept(self, receive: Receive, headers: Mapping[str, str], is_binary: bool) -> Body:
        self._under_way += 1
        try:
            self._intake.check_size(int(headers.get("content-length", 0)))
            body = await asyncio.wait_for(self._body(receive), _BODY_SECONDS_MAX)
            take = partial(self._intake.take, body, is_json=not is_binary, is_gzip=_encoding(headers) == "gzip")
            return await asyncio.get_running_loop().run_in_executor(self._worker, take)
        except LimitError as error:
            raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, str(error)) from None
        except InputError as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, str(error)) from None
        except StoreError as error:
            self._say(str(error))  # It names a folder, which is none of the sender's business.
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the store cannot be written", retry_after="1") from None
        except (TimeoutError, EOFError):
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the body did not arrive whole", connection="close") from None
        finally:
            self._under_way -= 1

    async def _body(self, receive: Receive) -> bytes:
        body = bytearray()
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            self._intake.check_size(len(body))
            if not message.get("more_body"):
                return bytes(body)
        raise EOFError


def _encoding(headers: Mapping[str, str]) -> str:
    return headers.get("content-encoding", "").strip().lower() or "identity"
