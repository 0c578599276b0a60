"""Passwords that a person gives in a language other than English."""

from collections.abc import Iterator

from tracestore.values.redaction.lazy_pattern import lazily
from tracestore.values.redaction.likeness import Form, is_secret
from tracestore.values.redaction.names import Holds

# Those that are not ASCII lack their first letter if it may be a capital, since cues cannot fold its case.
PASSWORD_WORDS = (
    *("passwort", "kennwort", "wachtwoord", "mot de passe"),
    *("ontraseña", "ароль", "密码", "密碼", "パスワード", "비밀번호"),
)

_LINK = r"[:=\uff1a是为為は는]|(?:ist|lautet|is|est|es)\b:?"
_GIVEN = lazily(
    rf"""(?i:{"|".join(PASSWORD_WORDS)})["'*\s]{{0,4}}+(?:{_LINK})["'`*\s「]{{0,9}}+([!#-&(-\[\]-_a-~]{{1,200}}+)"""
)


def find_in_other_languages(text: str, lowered: str) -> Iterator[tuple[int, int]]:
    """Where `text` gives a password. `lowered` is the same text in lower-case ASCII."""
    if any(word in (lowered if word.isascii() else text) for word in PASSWORD_WORDS):
        for match in _GIVEN.finditer(text):
            if is_secret(value := match[1].rstrip(".,;:)"), Holds.PASSWORD, Form.LOOSE):
                yield match.start(1), match.start(1) + len(value)
