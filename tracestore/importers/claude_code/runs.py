"""A chain of lines as a run."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tracestore.dialects.anthropic import DIALECT, blocks_of
from tracestore.dialects.neutral import count, dig, split_content
from tracestore.errors import InputError
from tracestore.events import Event, Foreign, Message, RunEnded, RunStarted, State
from tracestore.importers.claude_code.chains import Chain, is_message
from tracestore.importers.fields import number, rest, string_at, time_us
from tracestore.importers.protocol import Imported, Outer
from tracestore.importers.trace_file import TraceFile
from tracestore.importers.transcript import Transcript
from tracestore.values import Plain

_STEPS = ("system", "attachment")

# These are no part of the conversation. As steps they would make any two runs differ, so the run's end keeps them.
_ASIDES = (
    "summary", "progress", "file-history-snapshot", "queue-operation", "custom-title", "ai-title", "tag", "pr-link",
    "last-prompt", "agent-name", "agent-color", "agent-setting", "permission-mode", "mode", "cost-state", "tools-used",
    "atis-latch", "api-request", "api-request-blob", "api-request-route", "api-request-shape",
)  # fmt: skip

# These differ between any two runs, so they are kept out of what `diff` compares.
_BOOKKEEPING = (
    "uuid", "parentUuid", "logicalParentUuid", "sessionId", "timestamp", "isSidechain", "userType", "cwd", "version",
    "gitBranch", "slug", "agentId", "entrypoint", "forkedFrom",
)  # fmt: skip

_OWN_WORDS = "<synthetic>"
"""The model of a message that Claude Code wrote itself."""


class _Checkpoint(NamedTuple):
    """The conversation as it stood after a line."""

    history: list[Plain]
    length: int
    prompts: int


_Checkpoints = dict[str | None, _Checkpoint]


def runs(chains: list[Chain], file: TraceFile) -> Iterator[Imported]:
    places: _Checkpoints = {}
    launches = _launches(chains)
    for chain in chains:
        messages = [line for line in chain.lines if is_message(line)]
        first, task = messages[0], next(filter(_is_prompt, messages), None)
        prompt = split_content(dig(task, "message", "content"))[0]
        outer = None
        if chain.agent is not None:
            found = launches[chain.session, prompt]
            outer = found.pop(0) if found else Outer([chain.session, None], _launched_by(file))
        start = RunStarted(origin="imported", agent="claude-code", task=prompt or None, ts=_time(first))
        # A fork's copy of a session must not outrank that session's own log, even where the two are as long.
        is_continued = chain.agent is None and any(other.agent is None for other in chains[chains.index(chain) + 1 :])
        is_copy = is_continued or first.get("sessionId") != chain.session
        yield Imported(
            chain.lines,
            [start, *_ChainReader(chain, places, file).read()],
            identity=[chain.session, chain.agent],
            beginning=[first.get("uuid"), first.get("timestamp"), first["message"].get("content")],
            outer=outer,
            progress=2 * len(messages) + (not is_copy),
        )


def _launches(chains: list[Chain]) -> defaultdict[tuple[str | None, str], list[Outer]]:
    """The calls that started sub-agents, by session and prompt. Only that prompt ties a side chain to its call."""
    launches = defaultdict[tuple[str | None, str], list[Outer]](list)
    for chain in chains if any(chain.agent is not None for chain in chains) else ():
        for call in (call for line in chain.lines for call in DIALECT.reply(line.get("message")).calls):
            if call.tool in ("Task", "Agent") and (prompt := string_at(call.args, "prompt")):
                call_id = call.provider_id if isinstance(call.provider_id, str) else None
                launches[chain.session, prompt].append(Outer([chain.session, chain.agent], call_id))
    return launches


def _launched_by(file: TraceFile) -> str | None:
    """The id of the call that started a sub-agent, from the description that may lie beside its log."""
    with contextlib.suppress(InputError):
        if about := file.referenced(f"{file.path.name.partition('.')[0]}.meta.json", consume=False):
            return string_at(about.value(), "toolUseId")
    return None


def _time(line: Plain) -> int | None:
    return time_us(line.get("timestamp"))


def _is_prompt(line: Plain) -> bool:
    is_typed = line["type"] == "user" and not line.get("isMeta")
    return is_typed and DIALECT.turns(line["message"])[0].role != "tool"


class _ChainReader:
    def __init__(self, chain: Chain, places: _Checkpoints, file: TraceFile) -> None:
        self._chain, self._places, self._file = chain, places, file
        self._transcript = Transcript(dialect=DIALECT)
        self._prompts = 0
        self._begun = False

    def read(self) -> list[Event]:
        replies = defaultdict[object, list[Plain]](list)
        for line in self._chain.lines:
            if line["type"] == "assistant":
                replies[_reply_key(line)].append(line)
        for line in self._chain.lines:
            if is_message(line):
                self._follow(line)
                if line["type"] == "user":
                    self._user(line)
                elif lines := replies.pop(_reply_key(line), None):
                    self._reply(lines)
            elif line["type"] not in _ASIDES:
                self._other(line)
            if uuid := string_at(line, "uuid"):
                self._places[uuid] = _Checkpoint(self._transcript.history, len(self._transcript.history), self._prompts)
        asides = [line for line in self._chain.lines if line["type"] in _ASIDES]
        return [*self._transcript.events, RunEnded(extra={"records": asides} if asides else None)]

    def _follow(self, line: Plain) -> None:
        """Go back to a line's parent if it is in the session that this one forks, or the user has rewound to it.

        Parallel calls branch the tree too, but then the model sees every branch.
        """
        is_root = "parentUuid" in line and line["parentUuid"] is None
        parent = _Checkpoint([], 0, 0) if is_root else self._places.get(string_at(line, "parentUuid"))
        is_fork = not self._begun and self._chain.agent is None
        is_prompt = _is_prompt(line)
        if parent and (is_fork or (is_prompt and parent.prompts != self._prompts)):
            self._transcript.restart(parent.history[: parent.length])
        self._prompts += is_prompt
        self._begun = True

    def _user(self, line: Plain) -> None:
        message = {"role": "user", "content": line["message"].get("content")}
        self._transcript.shown(message, ts=_time(line), extra=rest(line, "type", "message"))

    def _reply(self, lines: list[Plain]) -> None:
        """Add one model call. Its response is written a block to a line, each with the usage so far."""
        blocks: list[Plain] = []
        for line in lines:
            blocks += [block for block in blocks_of(line["message"].get("content")) if block not in blocks]
        fullest = max(reversed(lines), key=lambda line: count(line, "message", "usage", "output_tokens") or 0)
        response = {key: value for line in lines for key, value in (rest(line["message"]) or {}).items()}
        response |= {**(rest(fullest["message"], "stop_reason") or {}), "content": blocks}
        transcript, last = self._transcript, lines[-1]
        ts, extra = _time(last), {"lines": [rest(line, "type", "message") for line in lines]}
        message = {"role": "assistant", "content": blocks}
        if last.get("isApiErrorMessage"):
            transcript.model = None
            transcript.replied(message, ts=ts, response=response, extra=extra, error=split_content(blocks)[0])
            transcript.history.pop()  # The model never saw it.
        elif response.get("model") == _OWN_WORDS:
            transcript.events.append(Message(role="assistant", content=blocks, ts=ts, extra=extra))
        else:
            transcript.model = string_at(response, "model")
            usage, cost = DIALECT.usage(response)._asdict(), number(fullest.get("costUSD"))  # Early releases state one.
            transcript.replied(message, ts=ts, response=response, extra=extra, cost=cost, **usage)

    def _other(self, line: Plain) -> None:
        record = rest(line, *_BOOKKEEPING)
        ts, extra = _time(line), rest(line, *record)
        if line.get("subtype") == "compact_boundary":
            self._transcript.restart([])
            self._transcript.events.append(State(label="compaction", data=record, ts=ts, extra=extra))
            return
        if line["type"] not in _STEPS:
            self._file.note(f"records of type {line['type']!r} are not understood, and are kept as `foreign` events")
        self._transcript.events.append(Foreign(record=record, ts=ts, extra=extra))


def _reply_key(line: Plain) -> object:
    return string_at(line, "message", "id") or id(line)
