"""Make an operand into a process that can be set against the other one."""

from contextlib import suppress
from functools import partial

from tracestore.engine.verdicts.protocols.operands import Runs
from tracestore.engine.verdicts.protocols.processes.semantics import system_of, unfold
from tracestore.engine.verdicts.protocols.processes.systems import LTS, TICK, Process
from tracestore.engine.verdicts.protocols.projection import Projection, ProtocolEvent, Sequences, tool_of
from tracestore.engine.verdicts.protocols.protocol import Protocol
from tracestore.engine.verdicts.protocols.runs import Doubt, PrefixTree, RunReader
from tracestore.errors import Unknown
from tracestore.traces import Trace


class ProcessSide:
    """One operand of a check, as a process. Runs are projected as the protocol on the other side does it, if any."""

    def __init__(self, own: Protocol | Runs, other: Protocol | Runs | None, view: Projection) -> None:
        self.tree, self.runs, self.doubts = PrefixTree(), 0, list[Doubt]()
        rule = other if isinstance(other, Protocol) else None
        if isinstance(own, Runs):
            self.process = self._of_runs(own, rule, view)
        else:
            self.process = _widened(own, rule) if own.is_pattern and rule else own.process

    def _of_runs(self, runs: Runs, rule: Protocol | None, view: Projection) -> Process:
        reader = RunReader(partial(_certain, rule), rule.unseen) if rule else RunReader(view.sequences)
        for run_id, sequences in reader.sequences(runs.traces):
            if rule and (doubt := _settle(rule, sequences)):
                reader.doubt(run_id, doubt)
            self.tree.add(run_id, sequences)
        self.runs, self.doubts = reader.runs, reader.doubts
        return self.tree.system()


def _certain(rule: Protocol, trace: Trace) -> Sequences:
    """The run's sequences, each cut before a breach that only a misspelt name may have caused."""
    sequences = rule.sequences(trace)
    if rule.is_broken_by_spelling(trace):
        for sequence in sequences.values():
            with suppress(Unknown):
                if breach := rule.breach(sequence):
                    del sequence[breach.place :]
    return sequences


def _settle(rule: Protocol, sequences: Sequences) -> str | None:
    """Take a call of unknown outcome for a success where that decides nothing. Otherwise stop before it, and say so."""
    doubt = None
    for sequence in sequences.values():
        if places := [place for place, one in enumerate(sequence) if rule.is_ambiguous(one.event)]:
            try:
                rule.breach(sequence)
            except Unknown as reason:
                doubt = str(reason)
                del sequence[places[0] :]
            else:
                for place in places:
                    sequence[place] = ProtocolEvent(tool_of(sequence[place].event), *sequence[place][1:])
    return doubt


def _widened(pattern: Protocol, other: Protocol) -> LTS:
    """A pattern as a process that also allows, at any time before the end, each tool that only `other` names."""
    system = unfold(pattern.process)
    free = sorted(event for event in system_of(other.process).alphabet - {TICK} if not pattern.watches(event))
    loops = [(state, event, state) for state in system.names for event in free]
    return LTS([*system.transitions, *loops], system.initial, names=system.names)
