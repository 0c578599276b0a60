"""Redact a run that is already stored, on its way into an archive or another store."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from tracestore import dialects
from tracestore.events import Chunk, Event, ModelCalled, Stdio
from tracestore.events.lines import from_lines, to_line
from tracestore.log.runs import StoredLine
from tracestore.recording.chunks import Chunker, Locate, joined_text, model_text, text_field
from tracestore.values import decode
from tracestore.values.redaction import Redactor


class _StoredStream(NamedTuple):
    """The pieces of one streamed reply or of one standard stream, and their places among the events."""

    field: str
    locate: Locate
    places: list[int]
    items: list[Any]


def redacted(lines: Sequence[StoredLine], redactor: Redactor) -> list[StoredLine]:
    """A run's lines, redacted. A line in which nothing is replaced keeps its bytes."""
    before = _events(lines)
    after = list(before)
    for field, locate, places, items in _streams(before):
        chunker = Chunker("", redactor, locate)
        chunks = [chunk for item in items for chunk in chunker.add(item)] + chunker.flush()
        for place, chunk in zip(places, chunks, strict=True):
            if chunk.redacted:
                marks = list(dict.fromkeys([*(before[place].redacted or ()), field]))
                after[place] = replace(before[place], redacted=marks, **{field: chunk.value})
    texts = (to_line(event, redactor) for event in after)
    return [
        line if text == to_line(event, None) else line._replace(text=text)
        for line, event, text in zip(lines, before, texts, strict=True)
    ]


def streamed_texts(lines: Sequence[StoredLine]) -> Iterator[str]:
    """The text of each of a run's streams, joined."""
    if any(line.type != "model_call" for line in lines):
        yield from (joined_text(stream.items, stream.locate) for stream in _streams(_events(lines)))


def _events(lines: Sequence[StoredLine]) -> list[Event]:
    return from_lines(b"".join(line.text for line in lines))


def _streams(events: list[Event]) -> Iterator[_StoredStream]:
    spoken = {event.call_id: dialects.named(event.dialect) for event in events if type(event) is ModelCalled}
    places = defaultdict(list)
    for place, event in enumerate(events):
        if type(event) is Chunk:
            places["value", event.call_id].append(place)
        elif type(event) is Stdio and event.text is not None:
            places["text", event.stream].append(place)
    for (field, name), own in places.items():
        locate = partial(model_text, spoken[name]) if name in spoken else text_field
        yield _StoredStream(field, locate, own, [decode(getattr(events[place], field)) for place in own])
