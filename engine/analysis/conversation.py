"""A run as one conversation: what was said, and each reply with the calls that it led to."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from msgspec.structs import replace

from tracestore.dialects import Requested, Turn
from tracestore.dialects.neutral import Body, dig, split_content
from tracestore.dialects.parts import function_schema
from tracestore.engine.analysis.losses import Losses
from tracestore.errors import Unknown
from tracestore.events import Message
from tracestore.traces import ModelCall, ToolCall, Trace
from tracestore.values import TAG, Plain, decode, printable, to_text

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant", "tool": "tool"}

# Requests that are never answered pile up, and a call that was made answers a recent one.
_OPEN_MAX = 256


@dataclass(eq=False)
class Step:
    turn: Turn
    ts: int | None = None
    model_call: ModelCall | None = None
    asked: dict[int, ToolCall] = field(default_factory=dict)
    """The calls that were made as the turn asked, by their place in `turn.calls`."""
    unasked: list[ToolCall] = field(default_factory=list)
    """Calls that the agent made by itself, or read out of the turn's text."""

    @property
    def made(self) -> list[ToolCall]:
        return sorted([*self.asked.values(), *self.unasked], key=attrgetter("seq"))


def steps_of(trace: Trace, losses: Losses) -> list[Step]:
    """`trace` is in stored form."""
    steps: list[Step] = []
    said: Counter[tuple[str, str]] = Counter()
    open_requests: list[tuple[Step, int]] = []
    messages, replies = trace.messages, 0
    things: list[Message | ModelCall | ToolCall] = [*messages, *trace.model_calls, *trace.tool_calls]
    for thing in sorted(things, key=attrgetter("seq")):
        ts = trace.events[thing.seq].ts
        if isinstance(thing, ToolCall):
            _place(thing, ts, steps, open_requests)
        elif isinstance(thing, Message) and thing.role in _ROLES:
            steps.append(Step(turn := _turn(_ROLES[thing.role], thing.content), ts))
            said[turn.role, turn.text] += 1
        elif isinstance(thing, Message):
            losses[f"messages of the role `{thing.role}`"] += 1
        else:
            if not (thing.reconstructed and messages):
                steps += [Step(turn, ts) for turn in _unsaid(thing, said, not replies, losses)]
            if thing.output_tokens is None and thing.input_tokens is None and not is_answered(thing):
                losses["model calls with no reply"] += 1
                continue
            ts = trace.events[thing.end_seq or thing.seq].ts or ts
            steps.append(step := Step(readable(replace(thing.reply, role="assistant")), ts, thing))
            open_requests = [*open_requests[-_OPEN_MAX:], *((step, place) for place in range(len(step.turn.calls)))]
            replies += 1
    return _with_task_and_output(trace, steps)


def is_answered(call: ModelCall) -> bool:
    return call.end_seq is not None and call.error is None


def readable(turn: Turn) -> Turn:
    """A text with a lone surrogate is stored tagged, and so is not among a turn's text."""
    texts = [printable(decode(part)) for part in turn.other if dig(part, TAG) == "str"]
    other = [part for part in turn.other if dig(part, TAG) != "str"]
    return replace(turn, text="\n".join(filter(None, [turn.text, *texts])), other=other) if texts else turn


def result_text(call: ToolCall) -> str:
    return to_text(call.error if call.result is None and call.error is not None else call.result)


def offered_tools(call: ModelCall, losses: Losses) -> list[Body]:
    try:
        tools = call.field("tools") or call.field("functions")
    except Unknown:
        return []
    schemas = [function_schema(tool) for tool in tools] if isinstance(tools, list) else []
    losses["definitions of providers' built-in tools"] += schemas.count(None)
    return [schema for schema in schemas if schema]


def is_structured(content: Plain) -> bool:
    """Whether it is data, and neither text nor the parts of a message."""
    is_parts = isinstance(content, list) and all(dig(part, "type") for part in content)
    return not (is_parts or content is None or isinstance(content, str) or dig(content, TAG) == "str")


def _turn(role: str, content: Plain) -> Turn:
    text, other = split_content(to_text(content) if is_structured(content) else content)
    return readable(Turn(role, text, [], other))


def _unsaid(call: ModelCall, said: Counter[tuple[str, str]], is_first: bool, losses: Losses) -> Iterator[Turn]:
    """What a request holds that no step has yet. Only in the first is what the assistant said no repeat."""
    try:
        turns = call.messages
    except Unknown:
        losses["requests that are missing from the log"] += 1
        return
    here: Counter[tuple[str, str]] = Counter()
    for turn in map(readable, turns):
        if turn.role in ("system", "user") or (is_first and turn.role == "assistant" and turn.text):
            here[key := (turn.role, turn.text)] += 1
            if here[key] > said[key]:
                said[key] += 1
                yield replace(turn, calls=[])
        if is_first and turn.calls:
            losses["calls in the history that a run began with"] += len(turn.calls)


def _place(call: ToolCall, ts: int | None, steps: list[Step], open_requests: list[tuple[Step, int]]) -> None:
    def likeness(request: tuple[Step, int]) -> tuple[int, int]:
        step, place = request
        return _likeness(step.turn.calls[place], call), step.model_call.seq if step.model_call else 0

    if (best := max(open_requests, key=likeness, default=None)) and likeness(best)[0]:
        open_requests.remove(best)
        best[0].asked[best[1]] = call
    elif steps and _belongs_with(steps[-1], call):
        steps[-1].unasked.append(call)
    else:
        steps.append(Step(Turn("assistant"), ts, unasked=[call]))


def _belongs_with(step: Step, call: ToolCall) -> bool:
    """A call that nobody asked for was read out of the reply's text, or came amid those that the reply did ask for."""
    is_in_text = step.turn.role == "assistant" and not step.turn.calls and not call.witnessed
    return is_in_text or (call.parent is None and len(step.asked) < len(step.turn.calls))


def _likeness(requested: Requested, call: ToolCall) -> int:
    if call.provider_id is not None and requested.provider_id is not None:
        return 4 * (to_text(requested.provider_id) == call.provider_id)
    # Clients prefix an MCP tool with its server's name.
    if requested.tool != call.tool and not requested.tool.endswith((f"_{call.tool}", f".{call.tool}")):
        return 0
    return 2 if requested.args == call.args else 1


def _with_task_and_output(trace: Trace, steps: list[Step]) -> list[Step]:
    if trace.task is not None and not any(step.turn.role == "user" for step in steps):
        place = next((place for place, step in enumerate(steps) if step.turn.role != "system"), len(steps))
        steps.insert(place, Step(_turn("user", trace.task), trace.start.ts))
    last = next((step.turn.text for step in reversed(steps) if step.turn.role == "assistant" and step.turn.text), "")
    if (answer := trace.answer) and (turn := _turn("assistant", answer.value)).text.strip() not in ("", last.strip()):
        steps.append(Step(turn, answer.ts))
    return steps
