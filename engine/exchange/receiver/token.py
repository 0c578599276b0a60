"""The bearer token, without which the receiver serves only this machine."""

import hmac
from http import HTTPStatus

from tracestore.engine.support.http_guard import Refusal, is_loopback
from tracestore.errors import InputError
from tracestore.values.redaction.finding import SECRET_CHARS_MIN

TOKEN_VARIABLE = "TRACESTORE_SERVE_TOKEN"


def check_listening(host: str, token: str | None) -> None:
    if token is None and not is_loopback(host):
        raise InputError(
            f"listening on {host!r} would let other machines write to the store: set {TOKEN_VARIABLE} first"
        )
    # A shorter one could be guessed, and would not be redacted.
    if token is not None and not (len(token) >= SECRET_CHARS_MIN and all("!" <= char <= "~" for char in token)):
        raise InputError(f"the token must be at least {SECRET_CHARS_MIN} characters of ASCII, with no spaces")


def check_authorization(header: str, token: str) -> None:
    scheme, _, given = header.partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), token.encode()):
        message = "the token is missing or wrong: set OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20TOKEN"
        raise Refusal(HTTPStatus.UNAUTHORIZED, message, www_authenticate="Bearer")
