"""Bisimulation as a game: one player moves on either side, and the other must match the move on the other side."""

from collections.abc import Iterator

from tracestore.engine.verdicts.protocols.checks.partition import Partition, Table
from tracestore.engine.verdicts.protocols.checks.results import Play, Round, too_long
from tracestore.engine.verdicts.protocols.checks.saturation import saturated
from tracestore.engine.verdicts.protocols.processes.bounds import Allowance
from tracestore.engine.verdicts.protocols.processes.systems import TAU, Move, System, reachable


def winning_play(
    systems: tuple[System, System], is_weak: bool, allowance: Allowance, max_trace_length: int | None
) -> Play | None:
    """The game that tells two systems apart, or None if they are bisimilar."""
    states: list[int] = []
    table: list[list[Move]] = []
    starts = []
    for system in systems:
        own = list(reachable(system))
        allowance.take_states(len(own))
        places = {state: place for place, state in enumerate(own, len(states))}
        starts.append(len(states))
        states += own
        table += ([(event, places[target]) for event, target in system.moves(state)] for state in own)
    if is_weak:
        stands_for, table = saturated(table, allowance)
        starts = [stands_for[start] for start in starts]
    partition, (left, right) = Partition(table), starts
    while partition.blocks[left] == partition.blocks[right]:
        if not partition.refine():
            return None
        if max_trace_length is not None and partition.rounds > max_trace_length:
            raise too_long(max_trace_length)
    rounds = _rounds(table, partition, (left, right))
    return Play(tuple(Round((states[pair[0]], states[pair[1]]), side, event) for pair, side, event in rounds))


def _rounds(table: Table, partition: Partition, pair: tuple[int, int]) -> Iterator[Round]:
    while True:
        side, event, target, answer = _best_move(table, partition, pair)
        yield Round(pair, side, event)
        if answer is None:
            return
        pair = (answer, target) if side else (target, answer)


def _best_move(table: Table, partition: Partition, pair: tuple[int, int]) -> tuple[int, str, int, int | None]:
    """A move after which every answer loses sooner, and the answer that holds out longest, if there is any."""
    rounds_left = partition.parted_in(*pair)
    moves = [(event == TAU, event, side, target) for side in (0, 1) for event, target in table[pair[side]]]
    for _, event, side, target in sorted(moves):
        answers = [(partition.parted_in(target, to), -to) for label, to in table[pair[1 - side]] if label == event]
        if not answers:
            return side, event, target, None
        if (best := max(answers))[0] < rounds_left:
            return side, event, target, -best[1]
    raise AssertionError("states that a round told apart differ in some move")
