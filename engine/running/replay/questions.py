"""Compare what an agent's framework was told, when it paused to ask, with what it was told in the recording."""

from collections.abc import Iterator
from typing import NamedTuple

from tracestore.engine.diffs.volatile import Mask
from tracestore.engine.running.replay.entries import entries_of
from tracestore.events import Decision, Proposal, ToolCalled
from tracestore.recording.boundary import LIVE
from tracestore.traces import Trace
from tracestore.traces.proposals import join_proposals
from tracestore.values import Plain, canonical


class Told(NamedTuple):
    """A question and its last answer."""

    proposal: Proposal
    decision: Decision
    question: bytes
    answer: dict[str, Plain]


def other_answers(recorded: Trace, trace: Trace, mask: Mask) -> Iterator[tuple[Told, Told | None]]:
    """Each recorded answer that the replay lacks, with the one that it gave instead, if any.

    Those inside a call that did not run were compared when it was answered, unless they are about that call itself.
    """
    if not any(proposal.via for proposal in recorded.rare(Proposal)):
        return
    skipped = [entry for entry in entries_of(trace) if entry.returned and entry.returned.served_from != LIVE]
    replayed = {entry.returned.replays for entry in skipped}
    skipped += [one for entry in entries_of(recorded) if entry.seq in replayed for one in (entry, *entry.descendants())]
    hidden = {(one.run_id, one.call_id): one for entry in skipped if type(one := entry.called) is ToolCalled}
    left = _told(trace, mask, hidden)
    for then in _told(recorded, mask, hidden):
        alike = [now for now in left if now.proposal.action == then.proposal.action]
        now = max(alike, key=lambda now: now.question == then.question, default=None)
        if now:
            left.remove(now)
        if now is None or canonical(now.answer) != canonical(then.answer):
            yield then, now


def _told(trace: Trace, mask: Mask, hidden: dict[tuple[str, str], ToolCalled]) -> list[Told]:
    found = []
    for joined in join_proposals(trace):
        proposal, last = joined.proposal, joined.last
        outer = hidden.get((trace.id, proposal.parent or ""))
        if proposal.via and last and (not outer or (outer.provider_id and outer.provider_id == proposal.provider_id)):
            answer = {"verdict": last.verdict, "args": last.args, "answer": last.answer}
            question = canonical([proposal.args, proposal.question])
            found.append(Told(proposal, last, question, mask.apply(answer, (proposal.action,))))
    return found
