"""Capture model requests without walking the whole conversation again for each."""

from collections.abc import Iterable, Mapping
from itertools import compress, count, takewhile
from operator import eq, not_
from typing import Any, NamedTuple

import msgspec

from tracestore.dialects import sse
from tracestore.values import TAG, Plain, encode
from tracestore.values.imprints import imprint

_read_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def request_body(request: Any, messages: Any) -> Any:
    """The body of a request that was given as its body, its messages, or a prompt."""
    if messages is not None:
        return {**(request or {}), "messages": list(messages)}
    if isinstance(request, str):
        return {"messages": [{"role": "user", "content": request}]}
    if isinstance(request, list | tuple):
        return {"messages": list(request)}
    return dict(request) if isinstance(request, Mapping) else request


class _Opening(NamedTuple):
    """A body up to the end of its conversation's last item, and the fields that this much of it spells."""

    conversation: str
    content: memoryview
    fields: dict[str, Plain]


class RequestEncoder:
    """Encodes one run's requests, reusing what each shares with the one before.

    Agents change their history in place, so identity proves nothing. Each item is compared with its imprint, and is
    encoded again only if it differs.
    """

    def __init__(self) -> None:
        self._previous: dict[str, tuple[list[object], list[Plain]]] = {}
        self._opening: _Opening | None = None
        self.is_verbatim = True
        """Whether every body that was read is its own plain form, with no value that needed a tag."""

    def read(self, content: bytes, conversation: str) -> Plain:
        """Encode a JSON body, or raise ValueError. If it goes on from the last one, only the rest is parsed."""
        known = self._opening
        if known and known.conversation == conversation and content.startswith(known.content):
            rest = b'{"%s":[0%s' % (conversation.encode(), content[len(known.content) :])
            fields = sse.read_json(rest)
            added = fields.pop(conversation)
            if type(added) is list and TAG not in (later := self.encode(fields)):
                items = known.fields[conversation] + (new := encode(added[1:], wire=True))
                self.is_verbatim &= new == added[1:] and later == fields
                return self._remember(content, rest, conversation, known.fields | {conversation: items} | later)
        plain = self.encode(parsed := sse.read_json(content))
        self.is_verbatim &= plain == parsed
        return self._remember(content, content, conversation, plain)

    def _remember(self, content: bytes, parsed: bytes, conversation: str, plain: Plain) -> Plain:
        """`parsed` is a body that ends as `content` does, from some place in the conversation on."""
        try:
            items = bytes(_read_fields(parsed)[conversation])
        except (msgspec.DecodeError, UnicodeError, RecursionError, KeyError):
            return plain
        if items.endswith(b"}]") and conversation in plain and parsed.count(items) == 1:
            stop = len(content) - len(parsed) + parsed.index(items) + len(items) - 1
            names = [*takewhile(conversation.__ne__, plain), conversation]
            self._opening = _Opening(conversation, memoryview(content)[:stop], {name: plain[name] for name in names})
        return plain

    def encode(self, body: Any) -> Plain:
        if type(body) is not dict:
            return encode(body, wire=True)
        lists = {key: value for key, value in body.items() if type(value) is list}
        plain = encode({**body, **dict.fromkeys(lists)}, wire=True)
        if TAG in plain:
            return encode(body, wire=True)
        return plain | {key: self._list(key, list(value)) for key, value in lists.items()}

    def _list(self, key: str, values: list[Any]) -> list[Plain]:
        imprints, items = self._previous.get(key, ([], []))
        changed = [*_differing(imprints, values), *range(len(imprints), len(values))]
        room = [None] * (len(values) - len(imprints))
        imprints, items = imprints[: len(values)] + room, items[: len(values)] + room
        for place, item in zip(changed, encode([values[place] for place in changed], wire=True), strict=True):
            imprints[place], items[place] = imprint(values[place]), item
        self._previous[key] = imprints, items
        return items


def _differing(imprints: list[object], values: list[Any]) -> Iterable[int]:
    """The places at which both lists have an item, and the value is no longer as it was."""
    try:
        if imprints == values[: len(imprints)]:
            return ()
        return list(compress(count(), map(not_, map(eq, imprints, values))))
    except Exception:  # A string or a container has been replaced by something with an odd equality, such as an array.
        return range(min(len(imprints), len(values)))
