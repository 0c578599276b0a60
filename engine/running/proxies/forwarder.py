"""Send on the proxy's requests with httpx2 inside the run, so capture, replay and forks treat them as any SDK's."""

import contextlib
import gzip
import io
import os
import re
import socket
import ssl
import zlib
from asyncio import CancelledError
from functools import partial
from urllib.parse import urlsplit

import httpx2
import zstandard

from tracestore import dialects
from tracestore.capture.http import SEEN_HEADER
from tracestore.capture.http.aws_signing import signed_again
from tracestore.capture.http.exchange import remote_client
from tracestore.capture.http.messages import Request, as_bytes, as_text
from tracestore.capture.seams import uncaptured, warn_once
from tracestore.capture.traffic import in_proxy
from tracestore.engine.running.proxies import websockets
from tracestore.engine.running.proxies.replay_fit import Fitting
from tracestore.engine.running.proxies.routes import Routes, Upstream
from tracestore.engine.running.proxies.upstream import headers_to_pass_on, new_client
from tracestore.engine.running.replay.packed_runs import SessionRecordings
from tracestore.engine.running.session import PROXIED_CALL, Session
from tracestore.engine.running.stops import Stopped
from tracestore.engine.scenarios.faults import error_reply
from tracestore.engine.support.coding_agents import PROFILES
from tracestore.engine.support.http_server import Exchange, serve_connection
from tracestore.errors import InputError
from tracestore.limits import EVENT_BYTES_MAX
from tracestore.recording import scope
from tracestore.recording.boundary import RemoteCaller
from tracestore.recording.run import Run
from tracestore.recording.scope import Scope
from tracestore.recording.sources import Reply

_AUTHORITY_VARIABLES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")
_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key")


class Forwarder:
    """Answers the proxy's connections, each request in a lane of its own."""

    def __init__(self, session: Session, run: Run, routes: Routes) -> None:
        self._run, self._routes = run, routes
        self._trusted = _trusted()
        self._clients: dict[str, httpx2.Client] = {}
        self._fitting = Fitting(SessionRecordings.of(session).by_id.values() if session.setup.plan else ())

    def handle(self, connection: socket.socket) -> None:
        serve_connection(connection, self._answer)

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()

    def _client_for(self, base_url: str) -> httpx2.Client:
        return self._clients.get(base_url) or self._clients.setdefault(base_url, new_client(base_url, self._trusted))

    def _answer(self, exchange: Exchange) -> None:
        if (found := self._routes.find(exchange.path)) is None:
            return exchange.send(error_reply(404, "this is tracestore's proxy, and that is not its base URL"))
        upstream, rest = found
        if refusal := self._refusal(exchange, upstream):
            return exchange.send(refusal)
        scope.active.set(Scope(self._run, lane=(self._run.journal.tick(),)))
        in_proxy.set(True)
        remote_client.set(RemoteCaller(lambda: None, exchange.has_client_left))
        try:
            self._pass_on(exchange, self._client_for(upstream.url), upstream.url + rest)
        except InputError as problem:
            warn_once(str(problem))
            return exchange.send(error_reply(400, f"tracestore: {problem}"))
        except Stopped as stop:
            return exchange.hang_up() if exchange.has_started else exchange.send(error_reply(400, str(stop)))
        except (CancelledError, GeneratorExit):  # The client has left.
            exchange.hang_up()
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            if exchange.method != "HEAD":
                warn_once(f"a request through the proxy to {upstream.name} failed: {type(error).__name__}")
            exchange.hang_up()
        return None

    def _refusal(self, exchange: Exchange, upstream: Upstream) -> Reply | None:
        if websockets.is_asked_for(exchange) and exchange.headers.get("originator", "").startswith("codex"):
            # On this status, and no other, Codex goes on at once over HTTP, where its calls can be recorded.
            return error_reply(426, "tracestore records model calls over HTTP")
        if self._run.is_replay and self._is_incidental(exchange):
            return error_reply(404, "a replay answers only what was recorded")
        keys = " ".join(filter(None, [exchange.path.partition("key=")[2], *map(exchange.headers.get, _KEY_HEADERS)]))
        if upstream.key_shape and (keys or exchange.body) and not re.search(upstream.key_shape, keys):
            advice = f"this request has no key for {upstream.url}, so it was not sent. Set {upstream.name} to its host"
            warn_once(advice)
            return error_reply(400, f"tracestore: {advice}")
        return None

    def _is_incidental(self, exchange: Exchange) -> bool:
        """Whether a known program asks this beside its model calls, not alike in each run, and can do without it."""
        path, client = exchange.path.partition("?")[0], exchange.headers.get("user-agent", "").lower()
        is_anyones = exchange.method == "HEAD" or not self._run.capture or self._run.capture.revision < 2
        return any(
            exchange.method == method and path.endswith(end) and (is_anyones or profile.user_agent in client)
            for profile in PROFILES
            for method, end in profile.incidental
        )

    def _pass_on(self, exchange: Exchange, client: httpx2.Client, url: str) -> None:
        headers = headers_to_pass_on(exchange) + (websockets.UPGRADE if websockets.is_asked_for(exchange) else [])
        request = httpx2.Request(exchange.method, url, headers=headers, content=exchange.body)
        # A Python process of this run may have logged it already, and found that it must go live.
        # A replay takes that from no other run, such as one that a `tracestore record` inside it has begun.
        seen_by = exchange.headers.get(SEEN_HEADER)
        is_logged = seen_by is not None and (not self._run.is_replay or self._run.has(f"{SEEN_HEADER} {seen_by}"))
        endpoint = None if is_logged else dialects.at_endpoint(request.url.path, request.method)
        if endpoint:
            request = _decompressed(request)
            if (body := self._fitting.request(endpoint.dialect, request.content)) is not request.content:
                request = _with_body(request, body)
            if self._run.surroundings:
                self._run.surroundings.claim(PROXIED_CALL)
        send = partial(client.send, _signed_for_upstream(request), stream=True)
        with contextlib.closing(uncaptured(send) if is_logged or self._is_incidental(exchange) else send()) as response:
            if response.status_code == 101:
                websockets.carry(exchange, response)
                return
            exchange.start(response.status_code, response.headers.multi_items())
            pieces, media_type = response.iter_raw(), response.headers.get("content-type", "")
            for piece in self._fitting.reply(endpoint, media_type, pieces) if endpoint else pieces:
                exchange.add(piece)
        exchange.end()


def _trusted() -> ssl.SSLContext:
    """The usual authorities, and those that the user has told the programs of, since we connect in their place."""
    context = httpx2.create_ssl_context()
    for path in filter(None, map(os.environ.get, _AUTHORITY_VARIABLES)):
        with contextlib.suppress(OSError):
            context.load_verify_locations(path)
    return context


def _decompressed(request: httpx2.Request) -> httpx2.Request:
    """The request with a body that can be logged. One that cannot be read is left for the server to refuse."""
    encoding, packed = request.headers.get("content-encoding"), io.BytesIO(request.content)
    if encoding not in ("gzip", "zstd"):
        return request
    try:
        with gzip.open(packed) if encoding == "gzip" else zstandard.open(packed) as unpacked:
            body = unpacked.read(EVENT_BYTES_MAX + 1)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        return request
    return request if len(body) > EVENT_BYTES_MAX else _with_body(request, body)


def _signed_for_upstream(request: httpx2.Request) -> httpx2.Request:
    """The request, signed again if it is for AWS. The program signed it for the proxy's URL."""
    made = Request(request.method, urlsplit(str(request.url)), as_text(request.headers.raw), request.content)
    if (signed := signed_again(made)) is made:
        return request
    return httpx2.Request(request.method, request.url, headers=as_bytes(signed.headers), content=request.content)


def _with_body(request: httpx2.Request, body: bytes) -> httpx2.Request:
    headers = [
        field for field in request.headers.raw if field[0].lower() not in (b"content-encoding", b"content-length")
    ]
    return httpx2.Request(request.method, request.url, headers=headers, content=body)
