"""Mocks from recorded runs, and the file that keeps them: `{"tools": {name: [{"args": ..., "response": ...}]}}`."""

import gzip
import json
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from tracestore.arguments import StrPath
from tracestore.engine.scenarios.scenario import RecordedCall
from tracestore.engine.scenarios.space import ToolSpec
from tracestore.errors import InputError, LimitError
from tracestore.files.parsing import check_json_bytes
from tracestore.files.writing import Out, write_file
from tracestore.limits import EVENT_BYTES_MAX, MIB
from tracestore.traces import Trace
from tracestore.values import Plain, canonical, encode
from tracestore.values.rebuild import rebuild_loosely
from tracestore.values.redaction import restored

_POOL_MAX = 20


class _WrittenCall(msgspec.Struct):
    args: dict[str, Any]
    response: Any


def _real_calls(traces: Iterable[Trace]) -> dict[str, list[Plain]]:
    """Each distinct call that a real tool answered, with the latest answer."""
    found: dict[str, dict[bytes, Plain]] = {}
    for trace in traces:
        for call in trace.stored.tool_calls:
            is_real = call.fault is None and call.served_from not in ("mock", "fork")
            if is_real and call.end_seq is not None and call.ok is not False and isinstance(call.args, dict):
                found.setdefault(call.tool, {})[canonical(call.args)] = {"args": call.args, "response": call.result}
    return {tool: list(pairs.values()) for tool, pairs in found.items()}


def mocks_from(traces: Iterable[Trace], faults: Sequence[Any] = ()) -> list[ToolSpec]:
    """A space's tools. A call that was recorded gets its own response, and any other gets one of the first 20."""
    return _tools(_real_calls(traces), faults)


def write_mocks(traces: Iterable[Trace], path: Out, *, overwrite: bool = False) -> dict[str, int]:
    """Write the runs' real calls to a file, and return how many each tool has. With none, nothing is written."""
    if tools := _real_calls(traces):
        text = msgspec.json.format(msgspec.json.encode({"tools": tools})) + b"\n"
        write_file(path, lambda draft: draft.write_bytes(text), overwrite=overwrite)
    return {tool: len(pairs) for tool, pairs in tools.items()}


def read_mocks(path: StrPath, faults: Sequence[Any] = ()) -> list[ToolSpec]:
    """A space's tools, as `mocks_from` gives them, from a file that `write_mocks` wrote or a Manifold cassette."""
    try:
        with Path(path).open("rb") as file:
            content = (gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file).read(
                EVENT_BYTES_MAX + 1
            )
        if len(content) > EVENT_BYTES_MAX:
            raise LimitError(f"it is larger than {EVENT_BYTES_MAX // MIB} MiB")
        check_json_bytes(content)
        written = json.loads(content)
        tools = msgspec.convert(
            written.get("tools") if isinstance(written, dict) else None, dict[str, list[_WrittenCall]]
        )
        return _tools({tool: list(map(msgspec.structs.asdict, pairs)) for tool, pairs in tools.items()}, faults)
    except LimitError as error:
        raise LimitError(error.cause, str(path)) from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(getattr(error, "strerror", None) or str(error), str(path)) from None
    except json.JSONDecodeError as error:
        raise InputError(f"it is not JSON: {error.msg}", str(path), error.lineno) from None
    except msgspec.ValidationError as error:
        raise InputError(f"its `tools` must map names to lists of args and response: {error}", str(path)) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"it cannot be read: {error}", str(path)) from None


def _tools(calls: dict[str, list[Plain]], faults: Sequence[Any]) -> list[ToolSpec]:
    tools = []
    for name, pairs in calls.items():
        recorded = [RecordedCall(**rebuild_loosely(_with_secrets(pair))) for pair in pairs]
        pool = {canonical(encode(call.response)): call.response for call in recorded}
        tools.append(ToolSpec(name, list(pool.values())[:_POOL_MAX], list(faults), recorded))
    return tools


def _with_secrets(pair: Plain) -> Plain:
    try:
        return restored(pair)
    except UnicodeError:  # A file that was edited by hand may hold a lone surrogate.
        return pair
