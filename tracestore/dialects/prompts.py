"""What dialects share whose request is one prompt, and no list of messages."""

from collections.abc import Callable
from typing import Any

from tracestore.dialects import chat
from tracestore.dialects.neutral import Dialect, Offering, Streaming, Turn, Usage, Varying, arguments_text


def _joined(items: list[Any]) -> str:
    """Messages as one prompt, which is all that can be made of a planted turn or an added message."""
    turns = [turn for item in items for turn in chat.DIALECT.turns(item)]
    calls = [[f"{call.tool}({arguments_text(call)})" for call in turn.calls] for turn in turns]
    return "\n\n".join(text for turn, made in zip(turns, calls, strict=True) for text in (turn.text, *made) if text)


def dialect(name: str, reply: Callable[[Any], Turn], usage: Callable[[Any], Usage], streaming: Streaming) -> Dialect:
    """A dialect whose conversation is the field `prompt`. It is known only by its URL."""
    return chat.DIALECT._replace(
        name=name,
        conversation="prompt",
        recognises=lambda request, response: False,
        reply=reply,
        usage=usage,
        streaming=streaming,
        offering=Offering(),
        varying=Varying(),
        pack=_joined,
    )
