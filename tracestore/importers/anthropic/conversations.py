"""A conversation in Anthropic's form: one `{system?, messages}`, which may have the `response` to it as well."""

from typing import Any

import msgspec

from tracestore.dialects.anthropic import DIALECT
from tracestore.dialects.neutral import dig
from tracestore.errors import InputError
from tracestore.events import Message, RunEnded, RunStarted
from tracestore.importers.blocks import take_message
from tracestore.importers.fields import parse, rest, string_at
from tracestore.importers.protocol import Imported
from tracestore.importers.transcript import Transcript, role_of
from tracestore.values import Plain

_SETTINGS = (
    "model", "system", "tools", "tool_choice", "thinking", "max_tokens", "temperature", "top_p", "top_k",
    "stop_sequences",
)  # fmt: skip


class _AnthropicRecord(msgspec.Struct):
    messages: list[Any]


def run(record: Plain) -> Imported:
    messages = parse(record, _AnthropicRecord, "an Anthropic conversation")[0].messages
    if not messages:
        raise InputError("the record has no messages")
    read = ["messages"]
    if dig(record, "response", "role") == "assistant":
        messages, read = [*messages, record["response"]], [*read, "response"]
    settings = {key: record[key] for key in _SETTINGS if key in record}
    transcript = Transcript(settings, dialect=DIALECT)
    if system := record.get("system"):
        transcript.events.append(Message(role="system", content=system))
    for position, message in enumerate(messages):
        role, content = role_of(message, position), message.get("content")
        if role == "tool" or message.get("tool_calls"):
            raise InputError(f"message {position + 1} is in OpenAI's form, among Anthropic's")
        if role == "assistant":
            transcript.model = string_at(message if message.get("model") else record, "model")
            transcript.replied({"role": role, "content": content}, response=message, **DIALECT.usage(message)._asdict())
            read += settings
        else:
            take_message(transcript, role, content, extra=rest(message, "role", "content"))
    return Imported(record, [RunStarted(origin="imported", extra=rest(record, *read)), *transcript.events, RunEnded()])
