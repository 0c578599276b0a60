"""Anthropic Messages, which have no standard file: conversations, requests with their responses, or streams."""

import contextlib
import re
from collections.abc import Iterator
from itertools import islice

from tracestore.dialects.anthropic import DIALECT, OWN_BLOCKS
from tracestore.dialects.neutral import dig
from tracestore.errors import InputError
from tracestore.importers import conversations
from tracestore.importers.anthropic import exchanges
from tracestore.importers.protocol import Imported, Importer
from tracestore.importers.stream import plain
from tracestore.importers.trace_file import TraceFile
from tracestore.importers.transcript import role_of
from tracestore.values import Plain

_STREAM = re.compile(r'^(event: ?message_start|data: ?\{.*"type": ?"message_start")', re.MULTILINE)
_OWN_BLOCK = re.compile(rf'"type"\s*:\s*"({"|".join(OWN_BLOCKS)})"')
_OPENAIS_CALL = re.compile(r'"(tool_calls|function_call)"\s*:\s*[\[{]')
_LOOK_CHARS_MAX = 1 << 20
_SETTINGS = (
    "model", "system", "tools", "tool_choice", "thinking", "max_tokens", "temperature", "top_p", "top_k",
    "stop_sequences",
)  # fmt: skip


def _start(file: TraceFile) -> str:
    text = ""
    with contextlib.suppress(InputError):  # Reading the file will meet the same error.
        for piece in islice(file.text(), 1024):
            if len(text := text + piece) >= _LOOK_CHARS_MAX:
                break
    return text


def _is_stream(file: TraceFile) -> bool:
    start = "" if file.keys else _start(file).lstrip()
    return start.startswith(("event:", "data:", "id:", ":")) and _STREAM.search(start) is not None


def _has_own_blocks(file: TraceFile) -> bool:
    start = _start(file)
    return _OWN_BLOCK.search(start) is not None and _OPENAIS_CALL.search(start) is None


def _is_conversation(file: TraceFile) -> bool:
    if file.is_array and {"role", "content"} <= file.keys:
        return _has_own_blocks(file)
    if not isinstance(file.first.get("messages"), list) or file.keys & {"trajectory_format", "info"}:
        return False
    # Plain talk reads the same as OpenAI's, so the line that tells them apart may not be the first.
    tools = file.first.get("tools")
    has_schemas = isinstance(tools, list) and any(dig(tool, "input_schema") for tool in tools)
    return "system" in file.keys or has_schemas or _has_own_blocks(file)


def _recognises(file: TraceFile) -> bool:
    return _is_stream(file) or exchanges.recognises(file.first) or _is_conversation(file)


def _as_sent(message: Plain, position: int) -> Plain:
    if (role := role_of(message, position)) == "tool" or message.get("tool_calls"):
        raise InputError(f"message {position + 1} is in OpenAI's form, among Anthropic's")
    return {"role": role, "content": message.get("content")}


def _conversation(record: Plain) -> Imported:
    return conversations.run(record, DIALECT, _SETTINGS, _as_sent)


def _read(file: TraceFile) -> Iterator[Imported]:
    if _is_stream(file):
        yield exchanges.run(exchanges.of_stream(file), file)
        return
    records = map(plain, file.json().records())
    if file.first.get("type") == "message_start":
        yield exchanges.run(exchanges.of_events({"data": record} for record in records), file)
    elif {"role", "content"} <= file.keys and file.is_array and not exchanges.recognises(file.first):
        yield _conversation({"messages": list(records)})
    elif "messages" in file.keys:
        yield from map(_conversation, records)
    else:
        yield exchanges.run(map(exchanges.of_record, records), file)


IMPORTER = Importer("anthropic", _recognises, _read)
