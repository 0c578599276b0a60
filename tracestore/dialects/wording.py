"""The words in content of any provider, as a person would read or search them."""

import re
from typing import Any

import msgspec

from tracestore.dialects import ALL
from tracestore.dialects.neutral import dig, split_content
from tracestore.values import TAG, Plain, decode, printable, to_text

_TEXT_PARTS = ("text", "input_text", "output_text")
_MEDIA_PARTS = ("image", "image_url", "input_image", "audio", "input_audio", "computer_screenshot")
_LABELS = ("name", "tool_name", "cache_control", "is_error")
_MCP_RESULT_FIELDS = {"content", "isError", "is_error", "resultType", "_meta"}
_REASONING_READERS = list(dict.fromkeys(dialect.reasoning for dialect in ALL))
# Text that is worth nothing to a reader: the fields that hold images, files and sealed reasoning.
_OPAQUE_FIELDS = (
    "data", "base64", "bytes", "blob", "b64_json", "url", "image", "image_url", "file_data", "encrypted_content",
    "signature", "thoughtSignature",
)  # fmt: skip
_OPAQUE = r"(?:data:[^,\s]{0,100};base64,)?[\w+/=-]{256}"
_is_opaque = re.compile(_OPAQUE + r"[\w+/=-]*+", re.ASCII).fullmatch
_may_hold_opaque = re.compile(f'": ?"{_OPAQUE}', re.ASCII).search


def plain_text(value: Plain) -> str:
    """A result or a message's content as text. Data reads as JSON does, but no string in it is escaped."""
    if isinstance(value, dict) and value.keys() <= _MCP_RESULT_FIELDS and _is_parts(value.get("content")):
        value = value["content"]
    if _is_parts(value):
        return "\n".join(filter(None, map(_part_text, value)))
    if value is None:
        return ""
    if (string := _string(value)) is not None:
        return _opened(string) or string
    text = to_text(value)
    return _written(value) if "\\" in text or TAG in text or _may_hold_opaque(text) else text


def text_with(text: str, parts: list[Plain]) -> str:
    """A result that is read from a request, as text. The message's own fields, such as the tool's name, are none."""
    return "\n".join(filter(None, map(_part_text, [text, *(part for part in parts if not _is_label(part))])))


def reasoning_in(part: Plain) -> str | None:
    """The text of one of `Turn.other`, if it is reasoning. Transcripts and spans mix the forms of providers."""
    if dig(part, "redacted"):  # Inspect has the sealed form where the text would be.
        return _string(part.get("summary"))
    found = next(filter(None, (read(part) for read in _REASONING_READERS)), None)
    if found is None and dig(part, "type") in ("reasoning", "thinking"):
        found = part.get("content") or part.get("text")
    return _string(found) or (split_content(found)[0] if isinstance(found, list) else None)


def words_in(part: Plain) -> str | None:
    """The text of one of `Turn.other`, if it is a refusal, a transcript, a document, a summary or another choice."""
    if dig(part, "source", "type") == "text":
        return _string(part["source"].get("data"))
    if dig(part, "type") == "compaction" or dig(part, "role") == "assistant":
        return plain_text(part.get("content"))
    return _string(dig(part, "refusal") or dig(part, "audio", "transcript") or dig(part, "text") or part)


def _is_parts(value: Plain) -> bool:
    return isinstance(value, list) and any(dig(part, "type") in _TEXT_PARTS + _MEDIA_PARTS for part in value)


def _is_label(part: Plain) -> bool:
    return isinstance(part, dict) and len(part) == 1 and next(iter(part)) in _LABELS


def _part_text(part: Plain) -> str:
    if (kind := dig(part, "type")) in _MEDIA_PARTS:
        return ""
    return plain_text(part.get("text") if kind in _TEXT_PARTS else part)


def _string(value: Plain) -> str | None:
    """The value if it is text, which is tagged where it has a lone surrogate or came as bytes."""
    if isinstance(value, str):
        return value
    if dig(value, TAG) == "str":
        return printable(decode(value))
    return text if dig(value, TAG) in ("bytes", "bytearray") and isinstance(text := value.get("text"), str) else None


def _opened(text: str) -> str | None:
    """A text that is JSON with escapes, without them."""
    if not text.startswith(("{", "[", '"')) or "\\" not in text:
        return None
    try:
        return _written(msgspec.json.decode(text))
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


def _written(value: Plain, field: Any = None) -> str:
    if (string := _string(value)) is not None:
        return '"…"' if field in _OPAQUE_FIELDS and _is_opaque(string) else _opened(string) or f'"{string}"'
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if not isinstance(value, dict):
        return to_text(value)
    if TAG in value and (inner := value.get("value", value.get("fields") or value.get("repr"))) is not None:
        return _written(inner)
    return "{" + ", ".join([f'"{key}": {_written(item, key)}' for key, item in value.items()]) + "}"
