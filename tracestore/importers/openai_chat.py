"""OpenAI chat JSONL: one `{"messages": [...]}` a line. It holds no times, usage or outcomes."""

from collections.abc import Iterator
from typing import Any

import msgspec

from tracestore.errors import InputError
from tracestore.events import RunEnded, RunStarted
from tracestore.importers.fields import parse, rest
from tracestore.importers.protocol import Imported, Importer
from tracestore.importers.stream import plain
from tracestore.importers.trace_file import TraceFile
from tracestore.importers.transcript import chat_events

_SETTINGS = (
    "model", "tools", "functions", "tool_choice", "function_call", "parallel_tool_calls", "response_format",
    "temperature", "top_p", "seed", "stop", "max_tokens", "max_completion_tokens", "reasoning_effort",
)  # fmt: skip


class _ChatRecord(msgspec.Struct):
    messages: list[Any]


def _read(file: TraceFile) -> Iterator[Imported]:
    for record in map(plain, file.json().records()):
        line, _ = parse(record, _ChatRecord, "an OpenAI chat record")
        if not line.messages:
            raise InputError("the record has no messages")
        settings = {key: record[key] for key in _SETTINGS if key in record}
        start = RunStarted(origin="imported", extra=rest(record, "messages", *_SETTINGS))
        events = chat_events(line.messages, settings, succeeded=lambda result: None)
        if not any(event.type == "model_call" for event in events):  # No request is there to hold the settings.
            start = RunStarted(origin="imported", extra=rest(record, "messages"))
        yield Imported(record, [start, *events, RunEnded()])


# Other formats have messages too, and these keys beside them.
IMPORTER = Importer(
    "openai-chat",
    lambda file: "messages" in file.keys and not file.keys & {"system", "trajectory_format", "info"},
    _read,
)
