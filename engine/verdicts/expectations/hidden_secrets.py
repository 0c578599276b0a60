"""Expectations that name a secret, of which the log has only a placeholder."""

import os
import re
from collections.abc import Iterable
from typing import Any

from tracestore.values import decode, encode, strings
from tracestore.values.redaction import PLACEHOLDER, Redactor
from tracestore.values.redaction.likeness import Form, is_secret
from tracestore.values.redaction.names import Holds
from tracestore.values.redaction.placeholders import MARK, is_foreign, parts_of, possible_digits


def revealed(logged: Any, expected: Any) -> Any:
    """`logged` with each secret back in place that `expected` spells out."""
    if MARK not in repr(logged):
        return logged
    texts, redactor = list(strings(encode(expected))), Redactor()
    spelt = {*texts, *_words(texts), *(text[start:stop] for text in texts for start, stop in redactor.spans(text))}
    by_digits = {digits: secret for secret in spelt for digits in possible_digits(secret)}

    def secret_of(match: re.Match[str]) -> str:
        kind, label = parts_of(match[0])
        secret = os.environ.get(label) if kind == "env" else by_digits.get(label)
        return secret if secret and secret in spelt and match[0] not in spelt else match[0]

    def walk(plain: Any) -> Any:
        if type(plain) is dict:
            return {key: walk(item) for key, item in plain.items()}
        if type(plain) is list:
            return list(map(walk, plain))
        return PLACEHOLDER.sub(secret_of, plain) if type(plain) is str else plain

    return decode(walk(encode(logged)))


def may_hide(answer: str, fact: str) -> bool:
    """Whether a placeholder in an answer may have taken a fact's place. The fact may be only a part of its secret."""
    if MARK not in answer or MARK in fact:
        return False
    is_word = len(fact.split()) == 1
    looks_secret = any(is_secret(word, Holds.PASSWORD, Form.LOOSE) for word in _words([fact]))
    return looks_secret or (is_word and any(map(is_foreign, PLACEHOLDER.findall(answer))))


def cannot_compare(logged: Any, expected: Any) -> bool:
    """Whether `expected` spells out a secret, and `logged` has a placeholder that this user cannot check."""
    if MARK not in (text := repr(logged)) or not any(map(_is_uncheckable, PLACEHOLDER.findall(text))):
        return False
    return bool(Redactor().clean(plain := encode(expected)) != plain)


def _is_uncheckable(placeholder: str) -> bool:
    kind, label = parts_of(placeholder)
    return label not in os.environ if kind == "env" else is_foreign(placeholder)


def _words(texts: Iterable[str]) -> list[str]:
    return [word for text in texts for word in text.split()]
