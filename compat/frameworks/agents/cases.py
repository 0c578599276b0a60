"""What the programs here share. Each runs the cases that its arguments name, or else all, and prints how each ended.

TASK     is added to each task
ANSWER   is what a person answers, `yes` by default
RESULT   replaces the result of every tool, by way of a source
"""

import asyncio
import contextlib
import inspect
import json
import os
import sys
from dataclasses import dataclass

from pydantic import BaseModel

try:
    from tracestore import tool as marked
except ImportError:  # It is not being recorded.

    def marked(function=None, **options):
        return function or marked


ANSWER = os.environ.get("ANSWER", "yes")
MCP_SERVER = json.loads(os.environ["MCP_SERVER"])
_CASES = {}


class Trip(BaseModel):
    city: str
    days: int


@dataclass
class Forecast:
    city: str
    degrees: tuple[int, int]


class NoStation(Exception):
    pass


def ran(tool):
    os.write(2, f"RAN {tool}\n".encode())


def get_weather(city: str) -> str:
    """Get the weather in a city."""
    ran("get_weather")
    return f"Sunny in {city}"


async def get_tide(city: str) -> str:
    """Get the tide in a city."""
    await asyncio.sleep(0)
    ran("get_tide")
    return f"High in {city}"


def plan(trip: Trip) -> Forecast:
    """Get the forecast for a trip."""
    ran("plan")
    trip = Trip.model_validate(trip)
    return Forecast(trip.city, (trip.days, 21))


def broken(city: str) -> str:
    """Ask a station that is not there."""
    ran("broken")
    raise NoStation(f"none in {city}")


@marked(name="under_another_name")
def twice_marked(city: str) -> str:
    """Get the wind in a city."""
    ran("twice_marked")
    return f"Calm in {city}"


@marked(replay=False)
def start_case(name):
    """Mark in the log where a case starts."""


def case(function):
    _CASES[function.__name__] = function
    return function


class Replacing:
    """A source that gives every tool the same result."""

    name = "replacing"

    def answer(self, call, rest):
        if call.kind != "tool" or call.target == "start_case":
            return rest(call)
        return iter([os.environ["RESULT"]]) if call.streams else os.environ["RESULT"]

    async def answer_async(self, call, rest):
        async def stream():
            yield os.environ["RESULT"]

        if call.kind != "tool":
            return await rest(call)
        return stream() if call.streams else os.environ["RESULT"]


def main():
    with contextlib.ExitStack() as stack:
        if "RESULT" in os.environ:
            import tracestore

            stack.enter_context(stack.enter_context(tracestore.open()).run(sources=[Replacing()], capture=True))
        for name in sys.argv[1:] or _CASES:
            start_case(name)
            outcome = _CASES[name](f"case:{name} {os.environ.get('TASK', '')}")
            print(f"\ncase {name}: {asyncio.run(outcome) if inspect.iscoroutine(outcome) else outcome!r}")
