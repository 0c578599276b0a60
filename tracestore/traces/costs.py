"""What a run spent: dollars apart from counts of calls, and nothing for what it only replayed.

The log holds a replayed call with its recorded tokens and cost, since budgets and rules must count it as the original
did. Readers take that off here, so a sum over runs is what was really spent.

`cost` is what the log states. `cost_usd` is that, or else what the tokens come to at the store's prices.
"""

from collections.abc import Iterable
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from tracestore.dialects.neutral import dig
from tracestore.events import Effect, Event, Gap, ModelCalled, ModelReturned, ScenarioGiven, State, ToolReturned
from tracestore.events.vocabulary import CALLS, LIVE, RECORDED
from tracestore.prices.book import Bill
from tracestore.traces.calls import ZERO_IF_UNPRICED, ModelCall

if TYPE_CHECKING:
    from tracestore.traces.trace import Trace

N = TypeVar("N", int, float)


class Spending(NamedTuple):
    """The dollars of a run, without those of the runs inside it."""

    dollars: float | None
    unpriced_calls: int
    """The model calls that `dollars` leaves out."""
    is_listed: bool
    """Some of it rests on list prices."""


def total(numbers: Iterable[N | None]) -> N | None:
    known = [number for number in numbers if number is not None]
    return sum(known) if known else None


def cost_text(amount: float, unit: str | None = None) -> str:
    """Such as "$0.25", or "7 calls" if that is the unit."""
    if unit == CALLS:
        return f"{amount:,.10g} call{'' if amount == 1 else 's'}"
    if 0 < abs(amount) < 0.0001:
        return f"${Decimal(f'{amount:.2g}'):f}"
    if abs(amount) >= 100:
        return f"${amount:,.2f}"
    return "$" + f"{amount:,.4f}".removesuffix("0").removesuffix("0")


def cost_unit(trace: "Trace") -> str | None:
    """The unit of the run's logged total and of its budget: `CALLS`, or None for dollars."""
    if trace.end and trace.end.cost_unit:
        return trace.end.cost_unit
    # Release 0.1 logged no unit. It counted calls in Manifold's runs, and in a scenario whose target had no prices.
    settings = (given.setting for given in trace.rare(ScenarioGiven))
    is_unpriced = any(isinstance(setting, dict) and not setting.get("prices") for setting in settings)
    return CALLS if is_unpriced or trace.start.format == "manifold" else None


def dollars(trace: "Trace") -> float | None:
    """The dollars that the log states."""
    whole = _stated_total(trace)
    return _with_charges(trace, total(call.cost for call in trace.model_calls)) if whole is None else whole


def spending(trace: "Trace", bills: list[Bill]) -> Spending:
    """What a run spent, given the bills of its model calls."""
    whole = _stated_total(trace)
    if whole or (whole == 0 and trace.start.format not in ZERO_IF_UNPRICED):
        return Spending(whole, 0, False)
    spent = _with_charges(trace, total(one.dollars for one in bills))
    unpriced = sum(one.dollars is None for one in bills)
    # If all that is known is that some calls were free, the total is not known.
    return Spending(spent if spent or not unpriced else None, unpriced, any(one.is_listed for one in bills))


def _stated_total(trace: "Trace") -> float | None:
    # A scenario's total is only what its meter saw, which leaves out a cost that the agent reported.
    is_whole = trace.end and trace.end.cost is not None and not trace._replayed and not trace.rare(ScenarioGiven)
    return trace.end.cost if trace.end and is_whole and cost_unit(trace) is None else None


def _with_charges(trace: "Trace", of_calls: float | None) -> float | None:
    is_metered = trace.end is not None and trace.end.cost is not None and cost_unit(trace) is None
    return (of_calls or 0.0) + _charged(trace) if is_metered else of_calls


def counted_calls(trace: "Trace") -> float | None:
    if trace.end is None or trace.end.cost is None or cost_unit(trace) != CALLS:
        return None
    if not trace._replayed:
        return trace.end.cost
    metered = [call.end_seq for call in trace.tool_calls if call.witnessed]
    metered += [call.end_seq for call in trace.conversation_calls if not _is_by_hand(call._event)]
    return sum(seq not in trace._replayed for seq in metered) + _charged(trace)


def replayed_seqs(trace: "Trace") -> frozenset[int]:
    """The answers and charges for which nothing was spent.

    They are the answers that came from the log. In a replay or a fork, they are also what the agent reported by hand
    before anything had gone live, since it was only repeating itself.
    """
    if trace.origin == "imported":
        return frozenset()
    found, reported, is_offline = set(), set(), trace.origin in ("replay", "fork")
    for event in trace._stored_events:
        if type(event) is ModelReturned or type(event) is ToolReturned:
            if event.served_from == RECORDED or (is_offline and event.call_id in reported):
                found.add(event.seq)
            elif event.served_from == LIVE:
                is_offline = False
        elif not is_offline:
            continue
        elif type(event) is ModelCalled and _is_by_hand(event) and event.parent is None:
            reported.add(event.call_id)
        elif charge_of(event):
            found.add(event.seq)
        elif (type(event) is Effect or type(event) is Gap) and event.kind in ("let_through", "connection"):
            is_offline = False
    return frozenset(found)


def without_replayed(calls: list[ModelCall], replayed: frozenset[int]) -> list[ModelCall]:
    """The calls, with 0 for each figure of a replayed one. A figure that was never recorded stays None."""
    for call in calls if replayed else ():
        if call.end_seq in replayed:
            call.input_tokens, call.output_tokens = call.input_tokens and 0, call.output_tokens and 0
            call.cached_tokens, call.cost = call.cached_tokens and 0, call.cost and 0.0
            call.cache_write_tokens = call.cache_write_tokens and 0
            call.reasoning_tokens, call._is_replayed = call.reasoning_tokens and 0, True
    return calls


def _is_by_hand(called: ModelCalled) -> bool:
    return called.url is None


def charge_of(event: Event) -> float:
    """What `env.charge` added, if this event is one."""
    amount = dig(event.data, "amount") if type(event) is State and event.label == "charge" else None
    return amount if isinstance(amount, int | float) else 0


def _charged(trace: "Trace") -> float:
    return sum((charge_of(state) for state in trace.states if state.seq not in trace._replayed), 0.0)
