"""Connections, datagrams and name lookups, whichever library makes them.

Audit events tell of each before it happens. A few functions are wrapped as well, where we need what they give back.
"""

import _socket
import contextlib
import errno
import functools
import os
import re
import socket
from collections.abc import Callable
from importlib import import_module
from typing import Any

from tracestore.capture import connections, mocks
from tracestore.capture.audit import callers, is_our_doing, on
from tracestore.capture.connections import Address, admit, reach_of, refusal, watching
from tracestore.capture.http.base_urls import may_serve_a_model
from tracestore.capture.traffic import RequestHead
from tracestore.recording import scope
from tracestore.recording.run import Run
from tracestore.recording.scope import Scope
from tracestore.recording.surroundings import LOCALHOST, canonical_host

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_UNIX = getattr(socket, "AF_UNIX", None)
_REQUEST_LINE = re.compile(rb"([A-Z]+) ([^ ?]*)\S* HTTP/1\.[01]\r\n")
_UPGRADE = re.compile(rb"\r\nupgrade:", re.IGNORECASE)
_HTTP_CLIENTS = ("http.client.", "urllib3.")
_NUMBERS_MAX = 4096

_names: dict[str, tuple[str, ...]] = {}
"""For each address that a lookup gave, the names that were asked for, the latest first."""
_stand_ins: dict[str, str] = {}
"""For each name of a model's host that may not be looked up, the address that was given instead."""


def adapt(module: Any) -> None:
    on("socket.connect")(_connecting)
    on("socket.sendto", "socket.sendmsg")(_sending)
    on("socket.gethostbyname", "socket.gethostbyaddr")(_looking_up)
    on("socket.getnameinfo")(lambda address: _looking_up(address[0]))
    on("http.client.send")(_requesting)
    _wrap(_socket, "getaddrinfo", _getaddrinfo)  # `socket.getaddrinfo` finds it there at each call.
    _wrap(module.socket, "bind", _bind)
    _wrap(module.socket, "connect", _connect)
    _wrap(module.socket, "connect_ex", _connect_ex)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        return wrapper(here, original, *args, **kwargs) if (here := watching()) else original(*args, **kwargs)

    setattr(owner, name, call)


def is_own(run: Run, address: Address) -> bool:
    if connections.is_own(run, address):
        return True
    return _is_cut_off(run) and import_module("tracestore.capture.sandbox_network").listens_inside(address)


def may_use(address: Address, request: RequestHead | None = None) -> bool:
    """Judge a use of a connection whose making was not seen: it is older than the run, or was made from C."""
    return (here := watching()) is None or is_own(here.run, address) or admit(here, address, request)


def peer_of(sock: Any) -> Address | None:
    try:
        return _address(sock, sock.getpeername())
    except (AttributeError, OSError):  # It is a stand-in, or the server has hung up.
        return None


def _is_cut_off(run: Run) -> bool:
    return run.surroundings is not None and run.surroundings.is_cut_off


def _address(sock: Any, given: Any) -> Address | None:
    """Where a socket is aimed. None for the families that reach no other program's server, such as netlink."""
    is_datagram = sock.type != socket.SOCK_STREAM
    if sock.family == _UNIX:
        path = os.fsdecode(given if isinstance(given, str) else bytes(given))
        return Address(f"@{path[1:]}" if path.startswith("\0") else os.path.realpath(path), None, is_datagram)
    if sock.family not in _INTERNET:
        return None
    number = _text(given[0])
    host, *aliases = (*_names.get(number, ()), number)
    return Address(host, given[1], is_datagram, tuple(aliases))


def _text(host: Any) -> str:
    return host if isinstance(host, str) else bytes(host).decode(errors="replace")


# Connections.


def _connecting(sock: Any, given: Any) -> None:
    if (here := watching()) is not None:
        _guard(here, sock, given, is_preliminary=_is_of_http_client())


def _is_of_http_client() -> bool:
    libraries = (module for module in callers() if not module.startswith(("socket.", "gevent.")))
    return next(libraries, "").startswith(_HTTP_CLIENTS)


def _sending(sock: Any, given: Any) -> None:
    if given is not None and (here := watching()) is not None:  # With none, the socket is connected.
        _guard(here, sock, given, is_preliminary=False)


def _guard(here: Scope, sock: Any, given: Any, *, is_preliminary: bool) -> None:
    if type(sock) is _socket.socket and is_our_doing():
        return
    if (address := _address(sock, given)) is None or is_own(here.run, address):
        return
    if not admit(here, address, is_preliminary=is_preliminary):
        raise ConnectionRefusedError(errno.ECONNREFUSED, refusal(address))
    if _is_cut_off(here.run) and sock.family in _INTERNET:
        import_module("tracestore.capture.sandbox_network").move_outside(sock, here.run.surroundings)


def _requesting(connection: Any, data: Any) -> None:
    """Judge a request of urllib, requests or botocore, also on a connection that was opened earlier."""
    if watching() is None or type(data) is not bytes or not (line := _REQUEST_LINE.match(data)):
        return
    request = RequestHead(line[1].decode(), line[2].decode("latin-1"), bool(_UPGRADE.search(data)))
    if (address := peer_of(getattr(connection, "sock", None))) is not None and not may_use(address, request):
        raise ConnectionRefusedError(errno.ECONNREFUSED, refusal(address))


def _bind(here: Scope, original: Any, sock: Any, given: Any) -> None:
    original(sock, given)
    if (address := _address(sock, sock.getsockname())) is not None:
        connections.bound(here.run, address)


def _connect(here: Scope, original: Any, sock: Any, given: Any) -> Any:
    """Connect, looking a name up first. `connect` would do so before its audit event, on the sandbox's network."""
    is_named = sock.family in _INTERNET and type(given) is tuple and len(given) > 1 and _needs_lookup(given[0])
    if is_named and reach_of(here.run) is not None:
        given = socket.getaddrinfo(given[0], given[1], sock.family, sock.type)[0][4]
    if type(sock) is socket.socket and sock.family in _INTERNET and type(given) is tuple and len(given) > 1:
        address = _address(sock, given)
        if address is not None and _is_for_relay(here, address) and not _is_of_http_client():
            import_module("http.client")  # So that its adapter is whole before the relay imports that.
            if import_module("tracestore.capture.http.relay").divert(here, sock, given, address):
                return None
    return original(sock, given)


def _is_for_relay(here: Scope, address: Address) -> bool:
    """Whether a client that no adapter has seen may be about to ask a model."""
    settings = here.run.capture
    if here.is_cleared or address.is_datagram or os.name != "posix" or settings is None or settings.revision < 2:
        return False
    if scope.current() is None or connections.is_own(here.run, address) or mocks.is_mock(here.run, address):
        return False
    return may_serve_a_model(address)


def _connect_ex(here: Scope, original: Any, sock: Any, given: Any) -> Any:
    try:
        return _connect(here, original, sock, given)
    except ConnectionRefusedError as refused:
        return refused.errno


# Names.


def _needs_lookup(host: Any) -> bool:
    if not isinstance(host, str | bytes) or canonical_host(name := _text(host)) in (LOCALHOST, "<broadcast>"):
        return False
    for family in _INTERNET:
        with contextlib.suppress(OSError, ValueError):
            socket.inet_pton(family, name.partition("%")[0])
            return False
    return True


def _admit_lookup(here: Scope, host: str, port: Any = None) -> None:
    """Raise if a name may not be looked up. The machine's own always may, since servers ask for it as they start."""
    if canonical_host(host) in (LOCALHOST, socket.gethostname().lower()) or here.run.has(f"cleared {host}"):
        return
    number = int(port) if str(port).isdecimal() else None
    address = Address(host, number or None, aliases=_names.get(host, ()))
    if not admit(here, address, is_preliminary=True):
        raise socket.gaierror(socket.EAI_NONAME, refusal(address))


def _looking_up(host: Any) -> None:
    if (here := watching()) is not None and (_needs_lookup(host) or not _text(host).startswith("127.")):
        _admit_lookup(here, _text(host))


def _getaddrinfo(here: Scope, original: Any, host: Any, port: Any, *more: Any, **options: Any) -> Any:
    if not _needs_lookup(host):
        return original(host, port, *more, **options)
    name, surroundings = _text(host), here.run.surroundings
    address = Address(name, int(port) if str(port).isdecimal() else None)
    if not connections.may_reach(here, address) and _is_for_relay(here, address):
        # The relay needs no number. This one is kept for examples and leads nowhere, and it is known by the name.
        number = _stand_ins.setdefault(name, f"192.0.2.{len(_stand_ins) % 254 + 1}")
        _names[number] = (name,)
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (number, address.port))]
    _admit_lookup(here, name, port)
    if surroundings is not None and surroundings.is_cut_off:
        rows = surroundings.resolve_outside(name, port, *map(int, more))
    else:
        rows = original(host, port, *more, **options)
    if len(_names) > _NUMBERS_MAX:
        _names.clear()
    for number in {row[4][0] for row in rows}:
        _names[number] = (name, *(other for other in _names.get(number, ()) if other != name))
    return rows
