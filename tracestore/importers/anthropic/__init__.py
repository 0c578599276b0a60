"""Anthropic Messages, which have no standard file: conversations, requests with their responses, or streams."""

import contextlib
import re
from collections.abc import Iterator
from itertools import islice

from tracestore.dialects.neutral import dig
from tracestore.errors import InputError
from tracestore.importers.anthropic import conversations, exchanges
from tracestore.importers.protocol import Imported, Importer
from tracestore.importers.stream import plain
from tracestore.importers.trace_file import TraceFile

_STREAM = re.compile(r'^(event: ?message_start|data: ?\{.*"type": ?"message_start")', re.MULTILINE)
_OWN_BLOCK = re.compile(r'"type"\s*:\s*"(tool_use|tool_result|server_tool_use|redacted_thinking)"')
_OPENAIS_CALL = re.compile(r'"(tool_calls|function_call)"\s*:\s*[\[{]')
_LOOK_CHARS_MAX = 1 << 20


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


def _read(file: TraceFile) -> Iterator[Imported]:
    if _is_stream(file):
        yield exchanges.run(exchanges.of_stream(file), file)
        return
    records = map(plain, file.json().records())
    if file.first.get("type") == "message_start":
        yield exchanges.run(exchanges.of_events({"data": record} for record in records), file)
    elif {"role", "content"} <= file.keys and file.is_array and not exchanges.recognises(file.first):
        yield conversations.run({"messages": list(records)})
    elif "messages" in file.keys:
        yield from map(conversations.run, records)
    else:
        yield exchanges.run(map(exchanges.of_record, records), file)


IMPORTER = Importer("anthropic", _recognises, _read)
