"""Clients that connect from C, where no audit event tells of it. Each is judged as a socket of Python's would be."""

import os
from importlib import import_module
from typing import Any, NoReturn
from urllib.parse import urlsplit

from tracestore.capture import connections, sockets
from tracestore.capture.connections import Address
from tracestore.capture.seams import Replacement, capturing_since, seam
from tracestore.capture.traffic import RequestHead

_POSTGRES_PORT = 5432
_POSTGRES_FOLDER = "/var/run/postgresql"
_TARGET = "tracestore_target"

_is_capturing = capturing_since(2)


def _judge(address: Address, error: type[Exception], request: RequestHead | None = None) -> Replacement:
    """Log the connection as a gap. If it may not be made, gives what raises the library's `error` in its place."""

    def refuse() -> NoReturn:
        raise error(connections.refusal(address))

    return None if sockets.may_use(address, request) else refuse


def _postgres(settings: dict[str, Any]) -> Address:
    host, port = (
        str(settings.get(name) or os.environ.get(f"PG{name.upper()}", "")).partition(",")[0]
        for name in ("host", "port")
    )
    host = host or settings.get("hostaddr") or _POSTGRES_FOLDER
    number = int(port) if port.isdecimal() else _POSTGRES_PORT
    return Address(f"{host}/.s.PGSQL.{number}") if host.startswith("/") else Address(host, number)


def adapt_psycopg2(library: Any) -> None:
    @seam(library, "_connect", _is_capturing)
    def _(original: Any, dsn: str, **options: Any) -> Replacement:
        return _judge(_postgres(library.extensions.parse_dsn(dsn)), library.OperationalError)


def adapt_psycopg(generators: Any) -> None:
    @seam(generators, "connect_start" if hasattr(generators, "connect_start") else "connect", _is_capturing)
    def _(original: Any, conninfo: str, *more: Any, **options: Any) -> Replacement:
        settings = import_module("psycopg.conninfo").conninfo_to_dict(conninfo)
        return _judge(_postgres(settings), import_module("psycopg.errors").OperationalError)


def _grpc(target: str | bytes) -> Address:
    text = target if isinstance(target, str) else target.decode()
    if text.startswith("unix:"):
        return Address(urlsplit(text).path)
    place = text.partition(",")[0].rpartition("/")[2].removeprefix("ipv4:").removeprefix("ipv6:").removeprefix("dns:")
    host, _, port = place.rpartition(":")
    return Address(host.strip("[]"), int(port)) if port.isdecimal() else Address(place, 443)


def adapt_grpc(channels: Any) -> None:
    """A channel connects when it is first used, so each call is judged and not the channel."""

    def plan(original: Any, method: Any, *args: Any, **kwargs: Any) -> Replacement:
        python_channel = next(iter(getattr(method, "_references", ())), None)
        target = getattr(method, "_target", None) or getattr(python_channel, _TARGET, "a gRPC server")
        return _judge(_grpc(target), ConnectionRefusedError)

    def note_target(original: Any, channel: Any, target: str, *args: Any, **kwargs: Any) -> None:
        setattr(channel, _TARGET, target)

    seam(channels.Channel, "__init__", lambda: True)(note_target)
    for name, kind in vars(channels).items():
        if name.endswith("MultiCallable"):
            for way in vars(kind).keys() & {"__call__", "with_call", "future"}:
                seam(kind, way, _is_capturing)(plan)


def adapt_curl_cffi(sessions: Any) -> None:
    def plan(original: Any, session: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Replacement:
        given = urlsplit(url)
        whole = given if given.hostname else urlsplit(session.base_url or f"http://{url}")
        address = Address.of_url(whole.scheme, whole.hostname or "", whole.port)
        refused = import_module("curl_cffi.requests.exceptions").ConnectionError
        return _judge(address, refused, RequestHead(method.upper(), given.path))

    for kind in (sessions.Session, sessions.AsyncSession):
        seam(kind, "request", _is_capturing)(plan)
