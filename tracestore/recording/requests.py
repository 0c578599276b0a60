"""Capture model requests without walking the whole conversation again for each."""

import marshal
from collections.abc import Mapping
from itertools import takewhile
from typing import Any, NamedTuple

import msgspec

from tracestore.dialects import sse
from tracestore.values import TAG, Plain, encode

# In this version of marshal, a list is a header and then its items, each written without reference to the others.
_MARSHAL_VERSION = 2
_LIST_HEADER_BYTES = 5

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
    content: bytes
    fields: dict[str, Plain]


class RequestEncoder:
    """Encodes one run's requests, reusing what each shares with the one before.

    Agents change their history in place, so identity proves nothing. Marshalled bytes do, at the speed of C. Those
    bytes are only compared, and never stored.
    """

    def __init__(self) -> None:
        self._previous: dict[str, tuple[memoryview, list[Plain]]] = {}
        self._opening: _Opening | None = None

    def read(self, content: bytes, conversation: str) -> Plain:
        """Encode a JSON body, or raise ValueError. If it goes on from the last one, only the rest is parsed."""
        known = self._opening
        if known and known.conversation == conversation and content.startswith(known.content):
            rest = b'{"%s":[0%s' % (conversation.encode(), content[len(known.content) :])
            fields = sse.read_json(rest)
            added = fields.pop(conversation)
            if type(added) is list and TAG not in (later := self.encode(fields)):
                items = known.fields[conversation] + encode(added[1:], wire=True)
                return self._remember(content, rest, conversation, known.fields | {conversation: items} | later)
        return self._remember(content, content, conversation, self.encode(sse.read_json(content)))

    def _remember(self, content: bytes, parsed: bytes, conversation: str, plain: Plain) -> Plain:
        """`parsed` is a body that ends as `content` does, from some place in the conversation on."""
        try:
            items = bytes(_read_fields(parsed)[conversation])
        except (msgspec.DecodeError, UnicodeError, RecursionError, KeyError):
            return plain
        if items.endswith(b"}]") and conversation in plain and parsed.count(items) == 1:
            stop = len(content) - len(parsed) + parsed.index(items) + len(items) - 1
            names = [*takewhile(conversation.__ne__, plain), conversation]
            self._opening = _Opening(conversation, content[:stop], {name: plain[name] for name in names})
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
        try:
            image = marshal.dumps(values, _MARSHAL_VERSION)
        except ValueError:  # It holds objects, which have to be looked at each time.
            return list(encode(values, wire=True))
        kept: list[Plain] = []
        if (previous := self._previous.get(key)) and image.startswith(previous[0], _LIST_HEADER_BYTES):
            kept = previous[1]
        items: list[Plain] = kept + encode(values[len(kept) :], wire=True)
        self._previous[key] = (memoryview(image)[_LIST_HEADER_BYTES:], items)
        return items
