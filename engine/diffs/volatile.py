"""What the user has declared to be different in every run."""

import re
from collections.abc import Iterable
from fnmatch import translate

from tracestore.arguments import VolatileRule, as_list
from tracestore.dialects.neutral import structured
from tracestore.errors import InputError
from tracestore.values import TAG, Plain

_IGNORED = "<volatile>"


def embedded_json(text: str) -> Plain:
    """The object or array that a string spells, or None. Tools often return their JSON as text."""
    parsed = structured(text)
    return None if parsed is text else parsed


class Mask:
    """Hides volatile parts of one run's values.

    A string rule is a field's name, or the end of its dotted path, with `*` for any part of a name. List positions
    are not part of a path. A compiled pattern hides whatever it matches inside text.
    """

    def __init__(self, rules: Iterable[VolatileRule]) -> None:
        self._paths: list[list[re.Pattern[str]]] = []
        self._patterns: list[re.Pattern[str]] = []
        self.hidden: list[Plain] = []
        """The values that were hidden. They may turn up again in the text of later requests."""
        self.stand_ins: dict[int, Plain] = {}
        """The form in which an item of the run's requests is compared, by the item's `id`."""
        self.quotes: dict[str, str] = {}
        """The text of each uncaptured result in which something varies, and that text without it."""
        self.add(rules)

    def add(self, rules: Iterable[VolatileRule]) -> None:
        rules = as_list(rules)
        for rule in rules:
            if not isinstance(rule, str | re.Pattern):
                raise InputError(f"a volatile field is a name or a compiled pattern, not {rule!r}")
        self._paths += [
            [re.compile(translate(name)) for name in rule.split(".")] for rule in rules if isinstance(rule, str)
        ]
        self._patterns += [rule for rule in rules if isinstance(rule, re.Pattern)]

    def __bool__(self) -> bool:
        return bool(self._paths or self._patterns)

    def apply(self, plain: Plain, path: tuple[str, ...] = ()) -> Plain:
        if type(plain) is str:
            if self._paths and (parsed := embedded_json(plain)) is not None:
                return self.apply(parsed, path)
            for pattern in self._patterns:
                plain = pattern.sub(_IGNORED, plain)
            return plain
        if type(plain) is list:
            return [self.apply(item, path) for item in plain]
        if type(plain) is not dict:
            return plain
        if TAG in plain:  # The keys of a tagged form are not part of a path.
            return {key: item if key == TAG else self.apply(item, path) for key, item in plain.items()}
        kept = {}
        for key, item in plain.items():
            if self._hides((*path, key)):
                self.hidden.append(item)
            else:
                kept[key] = self.apply(item, (*path, key))
        return kept

    def _hides(self, path: tuple[str, ...]) -> bool:
        return any(
            len(rule) <= len(path) and all(map(re.Pattern.match, rule, path[-len(rule) :])) for rule in self._paths
        )
