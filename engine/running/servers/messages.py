"""What is logged of a request and its response: headers and queries without credentials, and the start of each body."""

import contextlib
import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import unquote_plus

import msgspec
from msgspec.structs import replace

from tracestore.errors import LimitError
from tracestore.events import Request
from tracestore.limits import MIB
from tracestore.values import Plain, decode, encode, printable
from tracestore.values.redaction import PLACEHOLDER, Redactor, hashed_placeholder, restored

BODY_BYTES_MAX = 4 * MIB

Headers = Sequence[tuple[str, str]]

# A name says what it holds by its last word, so `max_tokens` and `author` are no credentials.
_CREDENTIAL = re.compile(
    r"(?:token|secret|passw(?:or)?d|signature|credentials?|authorization|authentication|cookie|jwt|assertion"
    r"|(?:api|access|private|secret|auth|app)key|sess(?:ion)?id|hmac"
    r"|(?<![a-z])(?:key|auth|pass|pwd|sig|otp|session|sid|bearer))(?:[-_]?(?:sha)?\d+)?$"
)
_HOLDS_A_URL = re.compile(r"referer|location|ur[il]$")
_PARAMETER = re.compile(r"(?:^|(?<=[?&;#]))([^=?&;#]+)=([^&#]+)")
_LOGGED_QUERY = re.compile(r"(?<=\?)[^\s?]++(?:\?[^\s?]*+){0,8}(?= HTTP/\d)")
_PART = re.compile(
    rb'(?is)(\r\ncontent-disposition: *form-data; *name="?([^"\r\n;]+)(?:[^\r\n]|\r\n(?!\r\n)){0,999}+\r\n\r\n)(.*)'
)
_BOUNDARY = re.compile(r'multipart/form-data.*boundary="?([^";]+)', re.IGNORECASE)
_SCHEME = re.compile(r"[A-Za-z][\w-]{1,20} +(?=\S)")
_TOKEN = re.compile(r"(?=\D*\d)[\w.~+/=%|:-]{16,}")
_NOT_JSON = (ValueError, RecursionError, LimitError)
_HEADER_VARIABLE = "TRACESTORE_HEADER_"


class Body:
    """A body as it passes. Only its start is kept, with a digest of the rest."""

    def __init__(self) -> None:
        self.size = 0
        self._pieces: list[bytes] = []
        self._rest = hashlib.sha256()

    def add(self, data: bytes) -> None:
        if (room := max(BODY_BYTES_MAX - self.size, 0)) and data:
            self._pieces.append(bytes(data[:room]))
        if len(data) > room:
            self._rest.update(data[room:])
        self.size += len(data)

    @property
    def start(self) -> bytes:
        return b"".join(self._pieces)

    @property
    def is_truncated(self) -> bool:
        return self.size > BODY_BYTES_MAX

    @property
    def digest_of_rest(self) -> str:
        return self._rest.hexdigest()[:16]


class Scrubber:
    """Takes out the credentials, even for a store that redacts nothing else. Its redactor then knows them anywhere."""

    def __init__(self, redactor: Redactor | None) -> None:
        self._redactor = redactor

    def request(self, head: Request, body: Body) -> Request:
        headers = self.headers(head.headers)
        return replace(
            head,
            query=self.query(head.query),
            headers=headers,
            body=encode(self._request_body(body.start, _header(headers, "content-type"))) if body.size else None,
            truncated=body.is_truncated,
        )

    def headers(self, headers: Iterable[tuple[str, str]]) -> Headers:
        return [(name.lower(), self._header_value(name.lower(), printable(value))) for name, value in headers]

    def query(self, text: str) -> str:
        def scrubbed(match: re.Match[str]) -> str:
            name, value = unquote_plus(match[1]), unquote_plus(match[2])
            is_secret = _is_credential(name) or (name == "code" and _TOKEN.fullmatch(value))  # OAuth's.
            return f"{match[1]}={self._placeholder(value)}" if is_secret else match[0]

        return _PARAMETER.sub(scrubbed, text)

    def _header_value(self, name: str, value: str) -> str:
        if name.endswith("cookie"):
            for part in value.split(";"):
                if self._redactor and _TOKEN.fullmatch(cookie := part.partition("=")[2].strip()):
                    self._redactor.learn(cookie)
            return value if PLACEHOLDER.fullmatch(value) else hashed_placeholder("cookie", value.encode())
        if value and _is_credential(name):
            scheme = found[0] if name.endswith("authorization") and (found := _SCHEME.match(value)) else ""
            return scheme + self._placeholder(value.removeprefix(scheme))
        return self.query(value) if _HOLDS_A_URL.search(name) else value

    def _placeholder(self, secret: str) -> str:
        if self._redactor:
            self._redactor.follow_environment()
            if _TOKEN.fullmatch(secret):
                self._redactor.learn(secret)
            cleaned: str = self._redactor.clean(secret)  # One that names a variable can be put back in a replay.
            if PLACEHOLDER.fullmatch(cleaned):
                return cleaned
        return secret if PLACEHOLDER.fullmatch(secret) else hashed_placeholder("auth", printable(secret).encode())

    def _request_body(self, data: bytes, kind: str) -> str | bytes:
        """The body as it came, so that a replay sends the same bytes, unless it has to lose a field's value."""
        if boundary := _BOUNDARY.match(kind):
            delimiter = f"\r\n--{boundary[1]}".encode()
            data = delimiter.join(_PART.sub(self._form_part, part, count=1) for part in data.split(delimiter))
        if isinstance(text := _text(data), str) and self._redactor:
            with contextlib.suppress(*_NOT_JSON):
                fields = encode(msgspec.json.decode(text))
                return text if (cleaned := self._redactor.clean(fields)) == fields else json.dumps(decode(cleaned))
        return self.query(text) if isinstance(text, str) and "x-www-form-urlencoded" in kind else text

    def _form_part(self, part: re.Match[bytes]) -> bytes:
        is_secret = _is_credential(part[2].decode("latin-1"))
        return part[1] + self._placeholder(part[3].decode(errors="replace")).encode() if is_secret else part[0]


def without_credentials(printed: str) -> str:
    """What a command has printed, without the credentials in the request lines of a server's access log."""
    return _LOGGED_QUERY.sub(lambda query: Scrubber(None).query(query[0]), printed) if " HTTP/" in printed else printed


def as_output(body: Body, headers: Headers) -> Plain:
    """A response's body as a run's output: the value of JSON, or else text or bytes."""
    data = body.start
    if _header(headers, "content-encoding") == "gzip":  # It holds the time of day.
        with contextlib.suppress(zlib.error):
            data = zlib.decompressobj(wbits=31).decompress(data, 4 * BODY_BYTES_MAX)
    if body.is_truncated:
        return encode({"start": _text(data), "size": body.size, "digest_of_rest": body.digest_of_rest})
    if "json" in _header(headers, "content-type"):
        with contextlib.suppress(*_NOT_JSON):
            return encode(msgspec.json.decode(data))
    return encode(_text(data))


def to_send(request: Request) -> tuple[Request, bytes]:
    """A logged request and its body, with the credentials that this process's variables hold put back."""
    body: Any = decode(restored(request.body)) or b""
    data: bytes = body.encode() if isinstance(body, str) else body
    headers = [
        (name, os.environ.get(header_variable(name)) or value)
        for name, value in restored(request.headers)
        if name not in ("content-length", "transfer-encoding")
    ]
    if data or _header(request.headers, "content-length"):
        headers.append(("content-length", str(len(data))))
    return replace(request, query=restored(request.query), headers=headers), data


def header_variable(name: str) -> str:
    """The variable that gives a replayed request this header."""
    return _HEADER_VARIABLE + re.sub(r"\W", "_", name).upper()


def lacking_headers(request: Request) -> list[str]:
    """The headers whose values a replay cannot put back."""
    return [
        name
        for name, value in request.headers
        if PLACEHOLDER.search(value) and "[redacted:env:" not in value and not os.environ.get(header_variable(name))
    ]


def _is_credential(name: str) -> bool:
    return _CREDENTIAL.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().rstrip("[]")) is not None


def _header(headers: Headers, name: str) -> str:
    return next((value for key, value in headers if key == name), "")


def _text(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
