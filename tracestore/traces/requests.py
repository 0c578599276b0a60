"""What each request of a run adds to the conversation.

A request repeats all that came before it, so reading each one whole would take quadratic time. The log says which
stretches of a request are copies. Here a request takes over the turns of the one that it copies most from, with their
counts, and only what it drops or adds is looked at.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from tracestore.dialects import Turn
from tracestore.dialects.neutral import dig
from tracestore.errors import Unknown
from tracestore.traces.calls import ModelCall
from tracestore.values import TAG, Plain, decode, printable, to_text

# A request that builds on one older than this many others is read whole.
_THREADS_MAX = 256

_Item = list[Turn]
"""One item of a conversation on the wire, which may hold several turns."""


class Appended(NamedTuple):
    """A turn that a request adds to the one that it builds on. Both counts are over the whole request, from 1."""

    turn: Turn
    nth_of_text: int
    nth_of_role: int


@dataclass(slots=True)
class _Thread:
    """A conversation as it was last sent."""

    items: list[_Item] = field(default_factory=list)
    counts: dict[object, int] = field(default_factory=dict)
    digest: int = 0
    """The same for two that hold the same turns, system prompts aside."""

    def count(self, items: Iterable[_Item], step: int) -> list[Appended]:
        counts, counted = self.counts, []
        for item in items:
            for turn in item:
                key, role = _key(turn), turn.role
                counts[key], counts[role] = counts.get(key, 0) + step, counts.get(role, 0) + step
                self.digest += 0 if role == "system" else step * hash(key)
                counted.append(Appended(turn, counts[key], counts[role]))
        return counted

    def last_reply(self, within: int) -> tuple[Turn | None, int]:
        """The assistant's last turn, if no more than so many follow it, and how many do."""
        turns = (turn for item in reversed(self.items) for turn in reversed(item))
        found = ((turn, after) for after, turn in enumerate(islice(turns, within + 1)) if turn.role == "assistant")
        return next(found, (None, 0))


def appended(calls: list[ModelCall]) -> Iterator[tuple[ModelCall, list[Appended] | None, _Thread]]:
    """Each model call with the turns that its request adds, or None if it cannot be read, and its conversation."""
    threads: dict[str, _Thread] = {}
    for call in calls:
        try:
            instructions = [Appended(readable(turn), 1, 1) for turn in call.instructions()]
            pieces = None if _kept_by_provider(call) else call.pieces()
            thread, added = (pieces and _taken_over(call, pieces, threads)) or _read_whole(call)
        except Unknown:
            yield call, None, _Thread()
            continue
        threads[call.call_id] = thread
        if len(threads) > _THREADS_MAX:
            del threads[next(iter(threads))]
        yield call, instructions + thread.count(added, 1), thread


def first_sent(calls: list[ModelCall]) -> Iterator[tuple[ModelCall, list[Turn] | None]]:
    """Each model call with the turns that its request is the first to hold, or with None if that cannot be read.

    A turn is new if the request holds it more often than it has been sent. That is not enough where history is cut
    short, kept by the provider or one of several, so what the user says to a reply that had no answer is new too.
    """
    sent: dict[object, int] = {}
    replies: set[str] = set()
    unanswered: Counter[str] = Counter()
    made: set[object] = set()
    kept_replies: Counter[object] = Counter()
    for call, added, thread in appended(calls):
        kept = _kept_by_provider(call)
        answer_from = size = len(added or ())
        is_retry = (request := (thread.digest, kept, kept_replies[kept])) in made
        if kept and not is_retry:
            answer_from = 0
            unanswered.clear()
        elif not is_retry:
            last, after = thread.last_reply(size)
            if last and after and not last.calls and unanswered[last.text.strip()]:
                unanswered[last.text.strip()] -= 1
                answer_from -= after
        made.add(request)
        if kept and kept.is_conversation and call.end_seq is not None and call.error is None:
            kept_replies[kept] += 1
        turns = []
        for place, (turn, nth, _) in enumerate(added or ()):
            # One agent's reply that is passed on to several others is not said again to each.
            is_answer = place >= answer_from and turn.role == "user" and turn.text not in replies
            if nth > (times := sent.get(key := _key(turn), 0)) or is_answer:
                sent[key] = times + 1
                turns.append(turn)
        yield call, None if added is None else turns
        if call.response is not None and (reply := call.reply).text and not reply.calls:
            replies.add(reply.text)
            unanswered[reply.text.strip()] += 1


def readable(turn: Turn) -> Turn:
    """The turn with all its text in `text`. One with a lone surrogate is stored tagged, and so lands in `other`."""
    if not turn.other or not (texts := [printable(decode(part)) for part in turn.other if dig(part, TAG) == "str"]):
        return turn
    other = [part for part in turn.other if dig(part, TAG) != "str"]
    return replace(turn, text="\n".join(filter(None, [turn.text, *texts])), other=other)


def _key(turn: Turn) -> tuple[str, str]:
    """What a turn is known by. A result goes by its call, since agents shorten old ones."""
    return turn.role, turn.text if turn.answers is None else to_text(turn.answers)


class _Kept(NamedTuple):
    """History that the provider has: a conversation, or all up to one reply."""

    id: str
    is_conversation: bool


def _kept_by_provider(call: ModelCall) -> _Kept | None:
    if (threading := call.dialect.threading) is None:
        return None
    try:
        request = {name: call.field(name) for name in (threading.linked_in, threading.kept_in) if name}
    except Unknown:
        return None
    link, conversation = threading.link(request), threading.kept(request)
    return _Kept(to_text(link or conversation), not link) if link or conversation else None


def _read(call: ModelCall, items: list[Plain]) -> list[_Item]:
    turns = call.dialect.turns
    return [[readable(turn) for turn in turns(item)] for item in items]


def _read_whole(call: ModelCall) -> tuple[_Thread, list[_Item]]:
    items = _read(call, call.conversation())
    return _Thread(items), items


def _taken_over(
    call: ModelCall, pieces: list[Plain], threads: dict[str, _Thread]
) -> tuple[_Thread, list[_Item]] | None:
    """The thread of an earlier request, changed into this one's, and the items that are yet to be counted in it."""
    copies = [piece for piece in pieces if "from" in piece]
    source = max(copies, key=lambda piece: piece["stop"] - piece["start"])["from"] if copies else None
    if source is None or (thread := threads.get(source)) is None:
        return None
    if 2 * sum(piece["stop"] - piece["start"] for piece in copies) < len(thread.items):
        return None  # It only shares a little, and the earlier conversation may go on.
    reached = pieces[0]["stop"] if pieces[0].get("from") == source and pieces[0]["start"] == 0 else 0
    prefix, rest, added, dropped = reached, [], [], []
    for piece in pieces[bool(prefix) :]:
        if "items" in piece:
            items = _read(call, piece["items"])
        elif holder := threads.get(piece["from"]):
            items = holder.items[piece["start"] : piece["stop"]]
        else:
            items = _read(call, call.items_of(piece))
        rest += items
        # A copy that goes back, or that ends the request, may be something that is said again.
        if piece.get("from") == source and piece["start"] >= reached and piece is not pieces[-1]:
            dropped += thread.items[reached : piece["start"]]
            reached = piece["stop"]
        else:
            added += items
    thread.count(dropped + thread.items[reached:], -1)
    thread.items[prefix:] = rest
    return threads.pop(source), added
