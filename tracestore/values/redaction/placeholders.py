"""What stands in the log for a secret.

A placeholder's digits let equal secrets stay equal. Those of a vendor's key, which nobody can guess, are 8 of its
SHA-256. All others are 4 that name this user's private key and 8 of a hash keyed with it, so that a reader cannot
test a guess.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache

from tracestore.values.plain import printable
from tracestore.values.redaction.user_key import user_key

PLACEHOLDER = re.compile(r"(\[redacted:[\w-]+:[^\]\s]+\])")
MARK = "[redacted:"
"""How every placeholder starts."""

_UNGUESSABLE = ("key", "private-key")
_KEYED = re.compile(r"(?<=\[redacted:)(?!env:)([\w-]+):([0-9a-f]{4})[0-9a-f]{8}(?=\])")
_KEYED_DIGITS, _KEY_ID_DIGITS = 12, 4
_KEYED_ID_START = "0" * 8

_given_key: bytes | None = None


def use_key(key: bytes) -> None:
    """Take the key of the process that started this one, whose file may be out of reach."""
    global _given_key
    _given_key = key


def placeholder_key() -> bytes:
    return _given_key or _own_key()


@cache
def _own_key() -> bytes:
    # With no home, digits are equal only within this process and those that it records.
    return hashlib.sha256(b"placeholders" + (user_key(create=True) or os.urandom(32))).digest()


def _keyed_digits(secret: bytes) -> str:
    return _key_id() + hashlib.blake2b(secret, key=placeholder_key(), digest_size=4).hexdigest()


def _key_id() -> str:
    return hashlib.blake2b(key=placeholder_key(), person=b"id", digest_size=_KEY_ID_DIGITS // 2).hexdigest()


def _plain_digits(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()[:8]


def possible_digits(secret: str) -> tuple[str, str]:
    """The digits that this secret has in a placeholder of this user's. Release 0.1 gave plain ones to every secret."""
    data = secret.encode(errors="replace")
    return _plain_digits(data), _keyed_digits(data)


def hashed_placeholder(kind: str, secret: bytes) -> str:
    return f"[redacted:{kind}:{_plain_digits(secret) if kind in _UNGUESSABLE else _keyed_digits(secret)}]"


def keyed_id(content_id: str) -> str:
    """What is logged for the hash of content that holds a secret. Beside the redacted text, that would test a guess."""
    digits = hashlib.blake2b(content_id.encode(), key=placeholder_key()).hexdigest()
    return f"{_KEYED_ID_START}{_key_id()}{digits}"[: len(content_id)]


def is_foreign_id(content_id: str) -> bool:
    """Whether it was keyed by another user, and so can be compared with nothing here."""
    return content_id.startswith(_KEYED_ID_START) and not content_id.startswith(_KEYED_ID_START + _key_id())


def variable_placeholder(name: str) -> str:
    return f"[redacted:env:{printable(name)}]"


def parts_of(placeholder: str) -> tuple[str, str]:
    """Its kind, and its digits or its variable's name."""
    kind, _, label = placeholder[len(MARK) : -1].partition(":")
    return kind, label


def is_foreign(placeholder: str) -> bool:
    """Whether its digits were made with another user's key, and so say nothing here."""
    kind, label = parts_of(placeholder)
    return kind != "env" and len(label) == _KEYED_DIGITS and not label.startswith(_key_id())


def without_foreign_digits(text: str) -> str:
    own = _key_id()
    return _KEYED.sub(lambda found: found[0] if found[2] == own else f"{found[1]}:{'-' * _KEYED_DIGITS}", text)


def sub_outside_placeholders(pattern: re.Pattern[str], replace: Callable[[re.Match[str]], str], text: str) -> str:
    """`pattern.sub`, but leaving placeholders alone, so that redacting twice changes nothing."""
    pieces = PLACEHOLDER.split(text)
    pieces[::2] = [pattern.sub(replace, piece) for piece in pieces[::2]]
    return "".join(pieces)
