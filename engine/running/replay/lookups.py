"""Answer what an agent looks up at its provider: a list of models, a file, or how far a piece of work has come.

One more or fewer is no divergence, since programs cache them and poll by the clock. But a search or a cancellation is
the agent's own choice, so a new one diverges, and so does one that is never made.
"""

from bisect import bisect
from collections import Counter
from itertools import pairwise
from urllib.parse import urlsplit

from tracestore.capture import connections
from tracestore.capture.connections import Address
from tracestore.dialects import provider_api
from tracestore.dialects.neutral import count, dig
from tracestore.engine.running.replay.answers import RecordedAnswer
from tracestore.engine.running.replay.entries import CallEntry
from tracestore.engine.running.replay.keys import Key
from tracestore.engine.running.replay.pool import CallPool
from tracestore.errors import ToolError
from tracestore.recording.sources import Call

# An agent that is told again and again that the work goes on may never stop asking.
_REPEATS_MAX = 50
_RETRIED = range(429, 600)


class Lookups:
    """The recorded lookups of one run. Without `skips_waits`, every poll is answered as it was."""

    def __init__(self, pool: CallPool, *, skips_waits: bool) -> None:
        self._pool, self._skips_waits = pool, skips_waits
        self._call_seqs = [entry.seq for entry in pool.entries if entry.kind != "reading" or is_deliberate(entry)]
        self._repeats: Counter[Key] = Counter()

    def recorded(self, call: Call, key: Key) -> RecordedAnswer | None:
        """The next answer to an equal lookup, or else the last one again."""
        if entry := self._pool.take(key, call.crossing.scope.strand):
            entry = self._end_of_wait(entry, key)
        elif (entry := self._pool.last_equal(key)) and says_to_wait(entry):
            self._repeats[key] += 1
            entry = entry if self._repeats[key] <= _REPEATS_MAX else None
        return RecordedAnswer.of(entry, loosely=True) if entry else None

    def _end_of_wait(self, first: CallEntry, key: Key) -> CallEntry:
        """The answer that ended a run of polls, if the agent made no call in between. So a replay polls only once."""
        if not (self._skips_waits and says_to_wait(first)):
            return first
        polls = [entry for entry in self._pool.all_equal(key) if entry.seq >= first.seq]
        for place, (poll, following) in enumerate(pairwise(polls)):
            if bisect(self._call_seqs, poll.seq) != bisect(self._call_seqs, following.seq):
                break
            if not says_to_wait(following):
                for skipped in polls[1 : place + 2]:
                    self._pool.claim(skipped)
                return following
        return first


def is_deliberate(entry: CallEntry) -> bool:
    return entry.kind == "reading" and entry.target == provider_api.NAME and provider_api.is_deliberate(entry.args)


def says_to_wait(entry: CallEntry) -> bool:
    result = getattr(entry.called, "value", None)
    return count(result, "status") in _RETRIED or provider_api.is_under_way(dig(result, "body"))


def refusal(call: Call) -> RecordedAnswer | None:
    """The failed connection that a replay gives a lookup which the recording lacks, unless its host is let through."""
    url = urlsplit(call.crossing.url)
    address = Address.of_url(url.scheme, url.hostname or "", url.port)
    if connections.admit(call.crossing.scope, address):
        return None
    return RecordedAnswer(error=ToolError(connections.refusal(address)))
