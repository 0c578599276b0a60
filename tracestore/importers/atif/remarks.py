"""What our own export says under `extra.tracestore`, because ATIF has no field for it."""

from typing import Literal, TypeVar

import msgspec

from tracestore.dialects.neutral import dig
from tracestore.errors import InputError
from tracestore.values import Plain, decode, encode

S = TypeVar("S", bound=msgspec.Struct)

KEY = "tracestore"


class RunRemarks(msgspec.Struct, omit_defaults=True):
    """What a trajectory adds about its run."""

    run_id: str | None = None
    task: str | None = None
    scenario_id: str | None = None
    trial: int | None = None
    seed: int | None = None
    tags: str | None = None
    output: str | None = None
    scores: dict[str, float] = {}
    terminal_reason: str | None = None
    error: str | None = None
    duration_ms: float | None = None
    unrecorded: list[str] | None = None
    gaps: list[tuple[str, str, list[str]]] = []
    """The kind and the detail of each, and what it hides."""

    @property
    def is_ours(self) -> bool:
        return self.run_id is not None


class ReplyRemarks(msgspec.Struct, omit_defaults=True):
    """What a step adds about its model call."""

    latency_ms: float | None = None
    error: str | None = None


class CallRemarks(msgspec.Struct, omit_defaults=True):
    """What a tool call adds."""

    args: str | None = None
    """What the agent asked for as JSON text, where that is no plain object, or is not what the tool got."""
    witnessed: bool = False


class ResultRemarks(msgspec.Struct, omit_defaults=True):
    """What a tool's result adds."""

    ok: bool | None = None
    error: str | None = None
    content: Literal["text", "json", "error", "unasked"] = "text"
    """What the content is: the result, its JSON, the error of a call that has no result, or the answer to no call."""
    latency_ms: float | None = None
    sent: str | None = None
    """The arguments as JSON text, if they were changed on their way to the tool."""


def remarks(holder: Plain, shape: type[S]) -> S:
    """What `holder` says under our key. Remarks of another shape give the defaults, and stay in `extra`."""
    try:
        return msgspec.convert(dig(holder, "extra", KEY) or {}, shape)
    except msgspec.ValidationError:
        return shape()


def as_extra(said: msgspec.Struct) -> Plain:
    return {KEY: fields} if (fields := msgspec.to_builtins(said)) else None


def text_of(value: Plain) -> str:
    """A value as the text of its JSON. As text, its tags are not taken for data by a reader."""
    return msgspec.json.encode(value).decode()


def value_of(text: Plain) -> Plain:
    try:
        return encode(decode(msgspec.json.decode(text))) if isinstance(text, str) else text
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"a text that `extra.{KEY}` says is JSON is not: {error}") from None
