"""What the proxies share when they send a request on."""

import contextlib
import ssl
from importlib.util import find_spec
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies

import httpx2

from tracestore.capture.http import SEEN_HEADER
from tracestore.engine.support.http_server import OF_ONE_HOP, Exchange
from tracestore.errors import InputError

# The client may know an encoding that we could not read.
_NOT_PASSED_ON = frozenset(name.encode() for name in (*OF_ONE_HOP, "accept-encoding", SEEN_HEADER))


def new_client(url: str, trusted: ssl.SSLContext) -> httpx2.Client:
    """Return a client for this URL's server."""
    return httpx2.Client(verify=trusted, **_options(url))


def new_async_client(url: str) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(verify=httpx2.create_ssl_context(), **_options(url))


def _options(url: str) -> dict[str, Any]:
    """No limits, since those are the agent's to decide. And only the proxy that applies: httpx2 would try them all."""
    limits = httpx2.Limits(max_connections=None)
    return {"timeout": None, "limits": limits, "trust_env": False, "proxy": users_proxy(url)}


def users_proxy(url: str) -> str | None:
    """The proxy that the user's settings name for a URL. It raises `InputError` for one that we cannot speak to."""
    parts, settings = urlsplit(url), getproxies()
    proxy, host = settings.get(parts.scheme) or settings.get("all"), parts.hostname or ""
    listed = [entry.strip().removeprefix("*.") for entry in settings.get("no", "").split(",")]
    if not proxy or any(_covers(entry, host, parts.netloc.rpartition("@")[2]) for entry in listed):
        return None
    scheme = proxy.partition("://")[0] if "://" in proxy else None
    if scheme not in (None, "http", "https") and not (scheme in ("socks5", "socks5h") and find_spec("socksio")):
        raise InputError(f"your proxy for {host} is {scheme}. Use an HTTP one, or socks5 with socksio installed")
    return proxy if scheme else f"http://{proxy}"


def _covers(entry: str, host: str, host_and_port: str) -> bool:
    """Whether an entry of NO_PROXY is for a host: a star, a domain with or without a port, or a network."""
    with contextlib.suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    domain = entry.lstrip(".").lower()
    return entry == "*" or any(domain and f".{name.lower()}".endswith(f".{domain}") for name in (host, host_and_port))


def headers_to_pass_on(exchange: Exchange) -> list[tuple[bytes, bytes]]:
    return [field for field in exchange.raw_headers if field[0].lower() not in _NOT_PASSED_ON]
