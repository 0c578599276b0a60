"""Replace credentials with stable placeholders.

Most events hold none, and a regular expression over every byte would cost more than the rest of recording.
So `suspects` looks at an encoded event with a few quick searches, and only then does `scrub` walk its values.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec

from tracestore.values import credentials
from tracestore.values.credentials import COOKIE_JAR, FIELD_RULES, HEADER, KEY, KEY_PREFIXES, TEXT_RULES
from tracestore.values.cues import may_hold_credential
from tracestore.values.plain import TAG, Plain, printable
from tracestore.values.scalars import read_bytes, write_bytes

PLACEHOLDER = re.compile(r"(\[redacted:[\w-]+:[^\]\s]+\])")

_PAIRS = "<pairs>"
_NAME_CHARS_MAX = 80
_LEARNED_MAX = 256  # Tokens rotate, and each one costs a search of every event.
_SHAPE_CHARS_MIN = 8
_PATTERN_CHARS_MAX = 256  # In a stream, a user's pattern is sure to be found only if it matches no more than this.


def hashed_placeholder(kind: str, secret: bytes) -> str:
    return f"[redacted:{kind}:{hashlib.sha256(secret).hexdigest()[:8]}]"


def variable_placeholder(name: str) -> str:
    return f"[redacted:env:{printable(name)}]"


def restored(plain: Plain) -> Plain:
    """`plain` with each placeholder that names a variable replaced by its value, where that variable is set."""
    encoded = msgspec.json.encode(plain)
    if b"[redacted:env:" not in encoded:
        return plain

    def value(match: re.Match[bytes]) -> bytes:
        found = os.environ.get(match[1].decode())
        return msgspec.json.encode(printable(found))[1:-1] if found else match[0]

    return msgspec.json.decode(re.sub(rb"\[redacted:env:([\w.-]+)\]", value, encoded))


def sub_outside_placeholders(pattern: re.Pattern[str], replace: Callable[[re.Match[str]], str], text: str) -> str:
    """`pattern.sub`, but leaving placeholders alone, so that redacting twice changes nothing."""
    pieces = PLACEHOLDER.split(text)
    pieces[::2] = [pattern.sub(replace, piece) for piece in pieces[::2]]
    return "".join(pieces)


def _replace(kind: str, match: re.Match[str]) -> str:
    start, stop = match.span("secret" if "secret" in match.re.groupindex else 0)
    if start == stop:
        return match[0]
    text = match.string
    return text[match.start() : start] + hashed_placeholder(kind, text[start:stop].encode()) + text[stop : match.end()]


def _scrub_matches(kind: str, matches: Iterable[re.Match[bytes]], data: bytes) -> bytes:
    """`data` with a placeholder for each match's secret. The matches may be in a copy that differs in case."""
    pieces, done = [], 0
    for start, stop in (match.span("secret") for match in matches):
        pieces += [data[done:start], hashed_placeholder(kind, data[start:stop]).encode()]
        done = stop
    return b"".join([*pieces, data[done:]])


def _scrub_shapes(text: str) -> str:
    if not may_hold_credential(data := text.encode()):
        return text
    if any(prefix in data for prefix in KEY_PREFIXES):
        data = _scrub_matches("key", KEY.finditer(data), data)
    lowered = data.lower()
    for kind, pattern in TEXT_RULES:
        if pattern.search(lowered):
            data = _scrub_matches(kind, pattern.finditer(lowered), data)
            lowered = data.lower()
    # A rule counts bytes, and so may have cut a character in two.
    return data.decode(errors="replace")


def _scrub_field(name: str, text: str) -> str:
    for kind, name_pattern, value_pattern in FIELD_RULES:
        if name_pattern.fullmatch(name) and (match := value_pattern.fullmatch(text)):
            return text if PLACEHOLDER.fullmatch(match["secret"]) else _replace(kind, match)
    return text


def _as_name(plain: Plain) -> str | None:
    name = plain.get("text") if type(plain) is dict and TAG in plain else plain
    return name if type(name) is str else None


class Redactor:
    """Finds the built-in kinds of credential, and the user's `patterns`."""

    def __init__(self, patterns: Iterable[re.Pattern[str]] = ()) -> None:
        self.patterns = list(patterns)
        self._environment: object = None
        self._variables: dict[str, str] = {}
        self._learned: dict[str, str] = {}
        self._known: dict[str, str] = {}
        """Each secret of those two kinds with its placeholder, the longest first."""
        self._known_encoded: list[bytes] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Redactor, (self.patterns,)  # Another process reads its own environment.

    def suspects(self, encoded: bytes) -> bool:
        """Whether this JSON may hold a credential. It is never false for one that does."""
        self.follow_environment()
        if self.patterns or (self._known_encoded and any(map(encoded.__contains__, self._known_encoded))):
            return True
        return may_hold_credential(encoded)

    def unfinished(self, text: str) -> int:
        """How many characters at the end of `text` may be the start of a secret that has spaces in it."""
        phrases = [value for value in self._known if not value.isalnum()]
        started = (length for value in phrases for length in range(1, len(value)) if text.endswith(value[:length]))
        return max(_PATTERN_CHARS_MAX if self.patterns else 0, *started, 0)

    def follow_environment(self) -> None:
        # A program may load its .env file at any time. Comparing the raw table is cheap enough to do for each event.
        current = getattr(os.environ, "_data", os.environ)
        if current != self._environment:
            snapshot = current.copy()
            found = credentials.environment_secrets(os.environ.copy())
            self._variables = {value: variable_placeholder(name) for value, name in found.items()} | self._variables
            self._list_known()
            self._environment = snapshot

    def learn(self, secret: str) -> None:
        """Replace this value from now on. It was seen where credentials go, and may be echoed anywhere."""
        if len(secret) >= credentials.SECRET_CHARS_MIN and secret not in self._known and not PLACEHOLDER.search(secret):
            placeholder = _scrub_shapes(secret)  # The same one that its shape would earn it.
            if not PLACEHOLDER.fullmatch(placeholder):
                placeholder = hashed_placeholder("auth", printable(secret).encode())
            self._learned = dict([*self._learned.items(), (secret, placeholder)][-_LEARNED_MAX:])
            self._list_known()

    def _list_known(self) -> None:
        known = self._learned | self._variables
        known |= {quote(value, safe="", errors="replace"): text for value, text in known.items() if "%" not in value}
        usable = [value for value in known if printable(value) == value and not PLACEHOLDER.search(value)]
        self._known = {value: known[value] for value in sorted(usable, key=len, reverse=True)}
        self._known_encoded = [msgspec.json.encode(value)[1:-1] for value in self._known]

    def clean(self, plain: Plain, name: str | None = None) -> Plain:
        """`plain` as the log would hold it in a field of this name."""
        return self.scrub(plain, "", [], name) if self.suspects(msgspec.json.encode({name or "": plain})) else plain

    def scrub(self, plain: Plain, path: str, places: list[str], name: Plain = None) -> Plain:
        """A copy of `plain` without credentials. Adds the path of each one that it replaced to `places`."""
        if type(plain) is str:
            scrubbed = self._scrub_text(plain, name)
            if scrubbed != plain:
                places.append(path)
            return scrubbed
        if type(plain) is list:
            # Headers often come as pairs, and so do the entries of a mapping that is stored in tagged form.
            if len(plain) == 2 and (header := _as_name(plain[0])) and (name is _PAIRS or HEADER.fullmatch(header)):
                return [self.scrub(plain[0], f"{path}[0]", places), self.scrub(plain[1], f"{path}[1]", places, header)]
            return [self.scrub(item, f"{path}[{index}]", places, name) for index, item in enumerate(plain)]
        if type(plain) is not dict:
            return plain
        if TAG in plain:
            return self._scrub_tagged(plain, path, places, name)
        scrubbed_fields = {}
        for key, item in plain.items():
            safe_key = self.scrub(key, path, places)
            # Cookies also come as a mapping from name to value, and headers as {"name": ..., "value": ...}.
            label = plain.get("name", key) if key == "value" else key
            if COOKIE_JAR in (name, key.lower()):
                label = COOKIE_JAR
            scrubbed_fields[safe_key] = self.scrub(item, f"{path}.{safe_key}", places, label)
        return scrubbed_fields

    def _scrub_tagged(self, form: Plain, path: str, places: list[str], name: Plain) -> Plain:
        if str(form.get("type")).endswith(("CookieJar", "Cookies")):
            name = COOKIE_JAR
        if form[TAG] == "dict" and name != COOKIE_JAR:
            name = _PAIRS
        if "base64" in form:
            text = self.scrub(read_bytes(form).decode("latin-1"), path, places, name)
            return {TAG: form[TAG], **write_bytes(text.encode("latin-1"))}
        return {
            key: item if key in (TAG, "type") else self.scrub(item, path, places, name) for key, item in form.items()
        }

    def _scrub_text(self, text: str, name: Plain) -> str:
        for value, placeholder in self._known.items():
            if value in text:
                text = text.replace(value, placeholder)
        for pattern in self.patterns:
            text = sub_outside_placeholders(pattern, partial(_replace, "pattern"), text)
        if len(text) >= _SHAPE_CHARS_MIN:
            text = _scrub_shapes(text)
        return _scrub_field(name, text) if type(name) is str and len(name) <= _NAME_CHARS_MAX else text
