"""Each thing that was said in a run, once, as text. These are the rows of `messages`.

The index works them out for every run, so the time is linear in what the log holds.
"""

from collections import Counter, deque
from operator import itemgetter
from typing import Any

import msgspec

from tracestore.dialects import Requested, Turn
from tracestore.dialects.anthropic import DIALECT as ANTHROPIC
from tracestore.dialects.neutral import dig
from tracestore.dialects.wording import plain_text, reasoning_in, text_with, words_in
from tracestore.events import Message, Output
from tracestore.traces.calls import PROVIDER, ModelCall, ToolCall
from tracestore.traces.conversation import ROLES, Tally, calls_to_read, has_reply, inserted_turns, is_structured
from tracestore.traces.requests import first_sent
from tracestore.traces.trace import Trace
from tracestore.values import Plain, printable, to_text

_ROLES = ROLES | {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool", "user_tool": "tool"}
# A reply that comes back reworded is looked for among this many.
_RECENT_MAX = 32


class TraceMessage(msgspec.Struct, gc=False):
    """One thing that was said."""

    seq: int
    """The first event that holds it."""
    role: str
    """`system`, `user`, `assistant`, `reasoning` or `tool`. A role of the agent's own making stays as it was logged."""
    text: str
    tool: str | None = None
    """The tool whose result it is."""
    content: Any = None
    """What was logged, if that was a `Message` event, and otherwise the text."""


def messages_of(trace: Trace) -> list[TraceMessage]:
    """What was said in a run, in order."""
    return _Reader(trace).read()


class _Reader:
    """Goes through a run once. The same words may be in a message, in model traffic and in the output."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._stored = trace, trace.stored
        self._found: list[TraceMessage] = []
        self._tally = Tally()
        self._called = {call.tool for call in (*self._stored.tool_calls, *self._stored.paused_calls)}
        self._replies: deque[str] = deque(maxlen=_RECENT_MAX)
        self._has_replied = False
        self._last_calls: list[Requested] = []
        self._prompt = ""
        """The last text of the user's in a request."""
        self._tools: dict[str, str] = {}
        """The tool of each call that a request or a reply holds, by the provider's id."""
        self._answered: set[str | None] = set()
        """The provider's ids of the calls whose results have been given."""
        self._unsent: Counter[str | None] = Counter()
        """How many results are in no request yet, by the call inside which they came."""

    def read(self) -> list[TraceMessage]:
        stored = self._stored
        # A result that only model traffic shows has the `seq` of a request, and comes before the rest of that.
        steps: list[tuple[Any, ...]] = [
            (call.end_seq, self._result, call) for call in stored.tool_calls if call.end_seq is not None
        ]
        steps += [(call.seq, self._request, call, turns or []) for call, turns in first_sent(calls_to_read(stored))]
        steps += [(call.end_seq, self._reply, call) for call in stored.conversation_calls if has_reply(call)]
        messages = zip(stored.rare(Message), self._trace.of_type(Message), strict=True)
        steps += [(message.seq, self._message, message, decoded.content) for message, decoded in messages]
        steps += [(output.seq, self._output, output.value) for output in stored.rare(Output)]
        for seq, take, *given in sorted(steps, key=itemgetter(0)):
            take(seq, *given)
        return self._with_task_and_printed(self._found)

    def _say(self, seq: int, role: str, text: str, tool: str | None = None, *, held_in: str | None = None) -> None:
        if text and (held_in is None or self._tally.is_new(held_in, role, text)):
            self._found.append(TraceMessage(seq, role, text, tool, text))

    def _turn(self, seq: int, turn: Turn, held_in: str) -> None:
        role, text = _ROLES.get(turn.role, turn.role), turn.text
        if turn.other:
            thoughts, words = [], [text]
            for part in turn.other:
                if thought := reasoning_in(part):
                    thoughts.append(thought)
                else:
                    words.append(words_in(part) or "")
            self._say(seq, "reasoning", "\n".join(dict.fromkeys(thoughts)), held_in=held_in)
            text = "\n".join(filter(None, words))
            if not (text or thoughts or turn.calls):  # A body of no known form is better kept than lost.
                text = "\n".join([plain_text(part) for part in turn.other if not dig(part, "type")])
        self._say(seq, role, text, held_in=held_in)

    def _message(self, seq: int, message: Message, as_logged: Any) -> None:
        content, role = message.content, _ROLES.get(message.role, message.role)
        before = len(self._found)
        if role == "tool" or is_structured(content):
            self._say(seq, role, plain_text(content), _named(dig(message.extra, "name"), role), held_in="messages")
        else:  # Of all dialects, this one takes the most kinds of block.
            for turn in ANTHROPIC.turns({"role": role, "content": content}):
                if turn.role == "tool":
                    self._say(seq, "tool", text_with(turn.text, turn.other), held_in="messages")
                else:
                    self._turn(seq, turn, "messages")
        for found in self._found[before:]:
            found.content = as_logged

    def _request(self, seq: int, call: ModelCall, turns: list[Turn]) -> None:
        for turn in turns:
            self._note_calls(turn)
            if turn.role == "tool":
                self._sent_result(seq, call, turn)
            elif turn.role == "user":
                self._turn(seq, self._without_earlier_prompt(turn), "traffic")
            elif turn.role != "assistant" or not self._is_reply(turn):
                self._turn(seq, turn, "traffic")
        for turn in inserted_turns(call) if call.patch else ():
            if turn.role != "tool" and not self._tally.holds(turn.role, turn.text):
                self._turn(seq, turn, "traffic")

    def _reply(self, seq: int, call: ModelCall) -> None:
        reply = msgspec.structs.replace(call.reply, role="assistant")
        # A transcript has each thing in one place, so none of its replies repeats a message.
        self._turn(seq, reply, "messages" if call.reconstructed else "traffic")
        self._note_calls(reply)
        self._has_replied, self._last_calls = True, reply.calls
        if reply.text.strip():
            self._replies.append(reply.text)
        for requested in reply.calls if not call.reconstructed else ():
            if requested.args and not self._is_tool(requested.tool):
                self._answer_in(seq, requested.args)

    def _is_tool(self, name: str) -> bool:
        """Whether the run has a call of this tool. Clients prefix an MCP tool with its server's name."""
        return name in self._called or any(name.endswith((f"_{tool}", f".{tool}")) for tool in self._called)

    def _answer_in(self, seq: int, args: Plain) -> None:
        """Some frameworks have the model give its answer as the arguments of a tool that never runs."""
        values = list(args.values()) if isinstance(args, dict) else []
        text = plain_text(values[0] if len(values) == 1 and isinstance(values[0], str) else args)
        self._say(seq, "assistant", text, held_in="traffic")
        self._replies += filter(None, [plain_text(args).strip()])  # The output may repeat them.

    def _result(self, seq: int, call: ToolCall) -> None:
        # A call that only model traffic shows has the `seq` of a reply, and a list as its result is a turn's parts.
        is_parts = isinstance(call.result, list) and self._stored.events[call.seq].type != "tool_call"
        text = (text_with(call.result[0], call.result[1:]) if is_parts else plain_text(call.result)) or call.error or ""
        self._say(seq, "tool", text, call.tool)
        self._tally.is_new("results", "tool", text)
        self._answered.add(call.provider_id)
        self._unsent[call.parent] += call.served_from != PROVIDER

    def _sent_result(self, seq: int, call: ModelCall, turn: Turn) -> None:
        """Take a result in a request, unless it is that of a tool call, which the agent may have put in other words."""
        call_id = None if turn.answers is None else to_text(turn.answers)
        if self._has_replied and self._unsent[call.parent]:
            self._unsent[call.parent] -= 1
        elif call_id is None or call_id not in self._answered:
            self._say(seq, "tool", text_with(turn.text, turn.other), self._tools.get(call_id or ""), held_in="traffic")

    def _output(self, seq: int, value: Plain) -> None:
        text = plain_text(value)
        is_repeat = self._tally.holds("assistant", text) or self._tally.holds("tool", text)
        if not is_repeat and _squeezed(text) not in map(_squeezed, self._replies):
            self._say(seq, "assistant", text)

    def _note_calls(self, turn: Turn) -> None:
        for requested in turn.calls:
            self._tools[to_text(requested.provider_id)] = printable(requested.tool)

    def _is_reply(self, turn: Turn) -> bool:
        """Whether an assistant's turn in a request is a reply sent back, perhaps trimmed or with something added."""
        if not self._has_replied:
            return False
        if not turn.text or self._tally.holds("assistant", turn.text):
            return True
        if any(to_text(call.provider_id) in turn.text and call.tool in turn.text for call in self._last_calls):
            return True  # It spells out the reply's calls.
        text = _squeezed(turn.text)
        replies = map(_squeezed, reversed(self._replies))
        return any(
            text in reply or text.startswith(reply) or (2 * len(reply) > len(text) and reply in text)
            for reply in replies
        )

    def _without_earlier_prompt(self, turn: Turn) -> Turn:
        """Some agents keep their history in one prompt, to which they add each reply and what came of it."""
        earlier, self._prompt = self._prompt, turn.text
        if not (earlier and self._replies and turn.text.startswith(earlier)):
            return turn
        before, reply, after = turn.text[len(earlier) :].partition(self._replies[-1].strip())
        return msgspec.structs.replace(turn, text=(before + after).strip()) if reply else turn

    def _with_task_and_printed(self, found: list[TraceMessage]) -> list[TraceMessage]:
        """The task stands in for a user who said nothing, and what a command printed for such an assistant."""
        trace, roles = self._stored, {message.role for message in found}
        if "assistant" not in roles and trace.command and not trace.rare(Output) and (answer := trace.answer):
            self._say(answer.seq, "assistant", printable(answer.value))
        if "user" not in roles and (task := plain_text(trace.task)):
            found.append(TraceMessage(trace.start.seq, "user", task, None, task))
        return sorted(found, key=lambda message: message.seq)


def _named(name: Plain, role: str) -> str | None:
    return name if role == "tool" and isinstance(name, str) else None


def _squeezed(text: str) -> str:
    return "".join(text.split())
