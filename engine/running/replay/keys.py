"""What makes two calls equal: their content, redacted as the log would and without what is volatile."""

import threading
from collections.abc import Iterable
from itertools import repeat
from typing import Any, NamedTuple

from tracestore.arguments import VolatileRule
from tracestore.dialects import INCIDENTAL_SETTINGS, Dialect
from tracestore.engine.diffs.uncaptured import UncapturedCalls, link_of
from tracestore.engine.diffs.volatile import Mask
from tracestore.engine.running.replay.entries import CallEntry, with_owner
from tracestore.recording.sources import Call
from tracestore.values import Plain, canonical
from tracestore.values.redaction import Redactor
from tracestore.values.redaction.agreement import Templates
from tracestore.values.redaction.placeholders import MARK, without_foreign_digits
from tracestore.values.redaction.run_redactor import RunRedactor


class Key(NamedTuple):
    """What a call is matched by."""

    kind: str
    target: str
    parts: tuple[tuple[str, tuple[int, ...]], ...]
    """For each field, a number for each of its items. Equal items have equal numbers."""

    def distance(self, other: "Key") -> int:
        """How many items one of the two has and the other lacks."""
        own, theirs = dict(self.parts), dict(other.parts)
        return sum(len(set(own.get(name, ())) ^ set(theirs.get(name, ()))) for name in own.keys() | theirs.keys())


def comparable(kind: str, target: str, args: Plain, mask: Mask) -> dict[str, Plain]:
    """The fields of a call that count. They have the paths that they have in `diff`."""
    if not isinstance(args, dict):
        args = {"args": args}
    if kind == "model":
        args = {name: value for name, value in args.items() if name not in INCIDENTAL_SETTINGS}
    return dict(mask.apply(args, _path(kind, target)) if mask else args)


def _path(kind: str, target: str) -> tuple[str, ...]:
    return ("request",) if kind == "model" else (target, "args")


class Keys:
    """Makes keys. Requests share their history's items, so each is read once, and a request costs only its length."""

    def __init__(
        self, volatile: Iterable[VolatileRule], redactor: Redactor | None, uncaptured: UncapturedCalls | None = None
    ) -> None:
        """With `uncaptured`, the results that it finds are left out, so that each is matched by its call."""
        self._uncaptured = uncaptured
        self._mask = Mask(volatile)
        self._redactor = redactor
        self._numbers: dict[str, int] = {}
        self._templates = Templates()
        """The values that have placeholders. Another release or user may have redacted the same value otherwise."""
        self._seen: dict[int, int] = {}
        self._seen_after: dict[tuple[int | str, int], int] = {}
        self._kept: list[Any] = []  # Holding an item keeps its id unique.
        self._lock = threading.Lock()

    def of(self, kind: str, target: str, args: Plain, dialect: Dialect | None = None) -> Key:
        fields = args if isinstance(args, dict) else {"args": args}
        names = comparable(kind, target, dict.fromkeys(fields), self._mask)
        parts = []
        with self._lock:
            for name in sorted(names):
                value, path = fields[name], (*_path(kind, target), name)
                if self._uncaptured and dialect and name == dialect.conversation:
                    parts.append((name, self._conversation(dialect, fields, path)))
                elif kind == "model" and type(value) is list:
                    seen = self._seen.get
                    parts.append((name, (0, *[seen(id(item)) or self._item(item, path) for item in value])))
                else:
                    parts.append((name, (self._number(value, path),)))
        return Key(kind, target, tuple(parts))

    def of_call(self, call: Call) -> Key:
        crossing = call.crossing
        return self.of(call.kind, call.target, with_owner(crossing.logged_args, crossing.owner), crossing.dialect)

    def of_entry(self, entry: CallEntry) -> Key:
        return self.of(entry.kind, entry.target, entry.args, entry.model_call.dialect if entry.model_call else None)

    def _conversation(self, dialect: Dialect, request: Plain, path: tuple[str, ...]) -> tuple[int, ...]:
        """The numbers of its items. Each is cached with its neighbour, on which it depends whether it is a result."""
        link, items = link_of(dialect, request), dialect.items(request)
        ids = list(map(id, items))
        pairs: list[tuple[int | str, int]] = list(zip([link, *ids], ids, strict=False))
        numbers = list(map(self._seen_after.get, pairs, repeat(0)))
        place = 0
        for _ in range(numbers.count(0)):
            place = numbers.index(0, place)
            number = self._number(self._blanked(dialect, link, items, place), path)
            numbers[place] = self._seen_after[pairs[place]] = number
            self._kept.append(items[place])
        return tuple(numbers)

    def _blanked(self, dialect: Dialect, link: str, items: list[Any], place: int) -> Plain:
        assert self._uncaptured is not None
        item = items[place]
        if not (results := self._uncaptured.at(dialect, link, items, place)):
            return item
        captured = {str(turn.answers) for turn in dialect.turns_at(items, place)} - {
            str(one.turn.answers) for one in results
        }
        for result in results:
            item = result.replaced(dialect, item, "")
        # Without their ids all blanks are alike, so parallel calls may end in any order.
        return dialect.varying.without_ids(item, {call_id: call_id for call_id in captured})

    def _item(self, item: Plain, path: tuple[str, ...]) -> int:
        number = self._number(item, path)
        if type(item) is dict:
            self._seen[id(item)] = number
            self._kept.append(item)
        return number

    def _number(self, value: Plain, path: tuple[str, ...]) -> int:
        cleaned = value if self._redactor is None else self._redactor.clean(value, path[-1])
        if (number := self._numbers.get(text := self._text(cleaned, path))) is None:
            texts = [text] if cleaned is value else list(dict.fromkeys([self._text(value, path), text]))
            if (number := self._templates.number_of(texts) or self._number_before_learning(value, path)) is None:
                self._templates.add(texts, number := len(self._numbers) + 1)
            self._numbers[text] = number
        return number

    def _number_before_learning(self, value: Plain, path: tuple[str, ...]) -> int | None:
        """The number of a value that was logged with a secret in the open, since the run had not met its name yet."""
        if not isinstance(self._redactor, RunRedactor) or not self._redactor.found.placeholders:
            return None
        text = self._text(self._redactor.shared.clean(value, path[-1]), path)
        return self._numbers.get(text) or self._templates.number_of([text])

    def _text(self, value: Plain, path: tuple[str, ...]) -> str:
        text = canonical(self._mask.apply(value, path) if self._mask else value).decode()
        return without_foreign_digits(text) if MARK in text else text
