"""A replay repeats what tools did to the state that the program gave its framework."""

import asyncio
import itertools
import threading
from dataclasses import dataclass, field

import pytest

from support import stored_text
from tracestore import ReplayError, engine
from tracestore.capture.program_state import writes_to

numbers = itertools.count()


@dataclass
class Booking:
    flight: int | None = None
    seats: list[str] = field(default_factory=list)
    lock: object = None
    timetable: list[str] = field(default_factory=lambda: ["unread"] * 5000)

    def __str__(self):
        return f"Flight {self.flight}, seats {self.seats}"


def book(booking, seat):
    booking.seats.append(f"{seat}{next(numbers)}")
    booking.lock = threading.Lock()  # No log can make this again, and only tools need it.
    booking.timetable.append("unread")
    return "booked"


def with_openai_agents(booking):
    import agents

    def choose_flight(context):
        context.context.flight = next(numbers)

    @agents.function_tool
    def seat(context: agents.RunContextWrapper[Booking], row: str) -> str:
        return book(context.context, row)

    seating = agents.Agent("seating", model="m", instructions=lambda context, _: str(context.context), tools=[seat])
    triage = agents.Agent("triage", model="m", handoffs=[agents.handoff(seating, on_handoff=choose_flight)])
    asyncio.run(agents.Runner.run(triage, "Seat us", context=booking))


def with_pydantic_ai(booking):
    from pydantic_ai import Agent, RunContext

    agent = Agent("openai-chat:m", deps_type=Booking, instructions=lambda context: str(context.deps))

    @agent.tool
    def seat(context: RunContext[Booking], row: str) -> str:
        return book(context.deps, row)

    asyncio.run(agent.run("Seat us", deps=booking))


SEATING = [{"calls": [("seat", {"row": "A"}), ("seat", {"row": "B"})]}, {"text": "Done."}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "steps"),
    [(with_openai_agents, [{"calls": [("transfer_to_seating", {})]}, *SEATING]), (with_pydantic_ai, SEATING)],
)
def test_instructions_that_read_what_a_tool_wrote_replay(agent, steps, model, store):
    model.server.script = steps
    with store.run(capture=True) as run:
        agent(then := Booking())
    with engine.replay(store, run.id):
        agent(now := Booking())
    assert (now.flight, now.seats, now.lock) == (then.flight, then.seats, None)
    assert len(now.seats) == 2 and "unread" not in stored_text(store)
    with pytest.raises(ReplayError, match="differs"), engine.replay(store, run.id):
        agent(Booking(seats=["C"]))


@pytest.mark.parametrize(
    ("state", "is_followed"),
    [({}, True), ([], True), (dict.fromkeys(range(501)), False), ([0] * 501, False), (object(), False)],
)
def test_only_a_small_and_plain_state_is_followed(state, is_followed):
    assert (writes_to(state) is not None) == is_followed
