"""Who may send spans."""

import hmac
import ipaddress
from collections.abc import Mapping
from http import HTTPStatus
from urllib.parse import urlsplit

from tracestore.errors import InputError
from tracestore.values.credentials import SECRET_CHARS_MIN

TOKEN_VARIABLE = "TRACESTORE_SERVE_TOKEN"


class Refusal(Exception):
    """A request that adds nothing to the log."""

    def __init__(self, status: HTTPStatus, message: str, **headers: str) -> None:
        super().__init__(message)
        self.status, self.message, self.headers = status, message, headers


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def check_listening(host: str, token: str | None) -> None:
    if token is None and not is_loopback(host):
        raise InputError(
            f"listening on {host!r} would let other machines write to the store: set {TOKEN_VARIABLE} first"
        )
    # A shorter one could be guessed, and would not be redacted.
    if token is not None and not (len(token) >= SECRET_CHARS_MIN and all("!" <= char <= "~" for char in token)):
        raise InputError(f"the token must be at least {SECRET_CHARS_MIN} characters of ASCII, with no spaces")


def check_sender(headers: Mapping[str, str], token: str | None) -> None:
    """A web page can reach loopback too. But it says where it is from, and reaches it under a name of its own."""
    if "origin" in headers:
        raise Refusal(HTTPStatus.FORBIDDEN, "requests from web pages are refused")
    if token is None:
        if not is_loopback(_host_name(headers.get("host", "localhost"))):
            message = f"a request for any host but localhost is refused, unless the receiver has a {TOKEN_VARIABLE}"
            raise Refusal(HTTPStatus.FORBIDDEN, message)
        return
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), token.encode()):
        message = "the token is missing or wrong: set OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20TOKEN"
        raise Refusal(HTTPStatus.UNAUTHORIZED, message, www_authenticate="Bearer")


def _host_name(header: str) -> str | None:
    try:
        return urlsplit(f"//{header}").hostname
    except ValueError:
        return None
