"""Anthropic's content blocks in a transcript, where tools' results travel in the user's messages."""

from tracestore.dialects.anthropic import RESULT_FIELDS, blocks_of, result_in
from tracestore.dialects.neutral import split_content
from tracestore.events import Message
from tracestore.importers.fields import rest
from tracestore.importers.transcript import Transcript
from tracestore.values import Plain


def take_result(transcript: Transcript, block: Plain, ts: int | None = None, extra: Plain = None) -> bool:
    """Give a block to the call that it answers. Returns False if it is no result, or no call is waiting for it."""
    if (result := result_in(block)) is None:
        return False
    error = (split_content(result.content)[0] or "failed") if result.failed else None
    extra = {**(extra or {}), **(rest(block, *RESULT_FIELDS) or {})} or None
    return transcript.returned(result.provider_id, result.content, not result.failed, error=error, extra=extra, ts=ts)


def take_message(transcript: Transcript, role: str, content: Plain, ts: int | None = None, extra: Plain = None) -> None:
    """Add a message that the model was shown. Its results go to their calls, and what is left stays a message."""
    blocks = blocks_of(content)
    others = [block for block in blocks if not take_result(transcript, block, ts, extra)]
    if others or not blocks:
        said = content if len(others) == len(blocks) else others
        transcript.events.append(Message(role=role, content=said, extra=extra, ts=ts))
    transcript.history.append({"role": role, "content": content})
