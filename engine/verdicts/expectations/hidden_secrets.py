"""Expectations that name a secret, of which the log has only a placeholder.

Only the user whose key made a placeholder can tell whether it stands for a given text. So what that user finds is
logged beside the expectations, and every reader goes by it.
"""

import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import msgspec

from tracestore.engine.verdicts.declaration import Declaration, with_expectations
from tracestore.errors import Unknown
from tracestore.events import RulesApplied
from tracestore.traces import Trace
from tracestore.values import Plain, decode, encode, strings
from tracestore.values.redaction import PLACEHOLDER, Redactor
from tracestore.values.redaction.likeness import Form, is_distinctive, is_secret
from tracestore.values.redaction.names import Holds
from tracestore.values.redaction.placeholders import MARK, is_foreign, parts_of, possible_digits


def compared_placeholders(trace: Trace, expected: list[Plain]) -> list[list[str]]:
    """Each placeholder of a run that this user can check, then its secret if `expected` is logged with that in it."""
    redacted = [event for event in trace.stored.events if event.redacted and type(event) is not RulesApplied]
    found = set(PLACEHOLDER.findall(msgspec.json.encode(redacted).decode()))
    if not (checkable := sorted(filter(_is_checkable, found))):
        return []
    secret_of = _secret_among(_spelt(Redactor().clean(encode(expected))))
    return [[one, secret] if (secret := secret_of(one)) else [one] for one in checkable]


class HiddenSecrets:
    """What can be told of the secrets behind one run's placeholders."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    @cached_property
    def _declared(self) -> Declaration:
        return with_expectations(self._trace)

    @cached_property
    def _texts(self) -> dict[str, str]:
        """Each placeholder that was compared, with the text that it stands for, or else with itself."""
        return {one[0]: one[-1] for one in self._declared.placeholders if one}

    @cached_property
    def _compared(self) -> set[str]:
        """The texts that the run's placeholders were compared with."""
        return _spelt(self._declared.expected or [])

    def revealed(self, logged: Any, expected: Any) -> Any:
        """`logged` with each secret that `expected` names written as it is there."""
        if MARK not in repr(logged):
            return logged
        secret_of = _secret_among(spelt := _spelt(expected))

        def as_named(match: re.Match[str]) -> str:
            forms = (match[0], self._texts.get(match[0]), secret_of(match[0]))
            return next((form for form in forms if form and form in spelt), match[0])

        def walk(plain: Any) -> Any:
            if type(plain) is dict:
                return {key: walk(item) for key, item in plain.items()}
            if type(plain) is list:
                return list(map(walk, plain))
            return PLACEHOLDER.sub(as_named, plain) if type(plain) is str else plain

        return decode(walk(encode(logged)))

    def may_hide(self, answer: str, fact: str) -> bool:
        """Whether a placeholder in an answer may have taken a fact's place. The fact may be a part of its secret."""
        if not (others := [one for one in PLACEHOLDER.findall(answer) if one not in fact]):
            return False
        if MARK in fact or any(is_secret(word, Holds.PASSWORD, Form.LOOSE) for word in fact.split()):
            return True
        return len(fact.split()) == 1 and self._any_uncompared(filter(is_foreign, others), {fact})

    def fit(self, logged: Any, expected: Any, fits: Callable[[Any], bool], place: str) -> bool:
        """Whether `logged` `fits`, with its secrets in place. Raises `Unknown` where that cannot be told."""
        if (does_fit := fits(logged)) or MARK not in (text := repr(logged)):
            return does_fit
        if fits(self.revealed(logged, expected)):
            return True
        spelt = _spelt(expected)
        if self._any_uncompared((one for one in PLACEHOLDER.findall(text) if not _is_checkable(one)), spelt):
            is_named = Redactor().clean(plain := encode(expected)) != plain
            if is_named or any(map(is_distinctive, spelt)):
                raise Unknown(f"a secret in {place} was redacted, and may have been the one that is named")
        return False

    def _any_uncompared(self, placeholders: Iterable[str], texts: set[str]) -> bool:
        return any(one not in self._texts or not texts <= self._compared for one in placeholders)


def _spelt(expected: Any) -> set[str]:
    """All that may be a secret in an expectation: its texts, their words, and what redaction finds or found there."""
    texts, redactor = list(strings(encode(expected))), Redactor()
    parts = (part for text in texts for part in (*text.split(), *PLACEHOLDER.findall(text)))
    return {*texts, *parts, *(text[start:stop] for text in texts for start, stop in redactor.spans(text))}


def _secret_among(spelt: set[str]) -> Callable[[str], str | None]:
    """A function that gives the text which a placeholder stands for. That may be a placeholder of another kind."""
    by_label = {digits: text for text in spelt for digits in possible_digits(text)}
    by_label |= {parts_of(text)[1]: text for text in sorted(spelt) if PLACEHOLDER.fullmatch(text)}

    def secret_of(placeholder: str) -> str | None:
        kind, label = parts_of(placeholder)
        secret = os.environ.get(label) if kind == "env" else by_label.get(label)
        return secret if secret in spelt else None

    return secret_of


def _is_checkable(placeholder: str) -> bool:
    kind, label = parts_of(placeholder)
    return label in os.environ if kind == "env" else not is_foreign(placeholder)
