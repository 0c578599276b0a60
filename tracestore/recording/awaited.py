"""The tool calls that a model has asked for and not yet had answered, as flags that a run's other processes can read.

An uncaptured tool shows in no other way while it runs. Each reply that asks for tools raises a numbered flag, and the
request that answers it raises a second.
"""

from collections.abc import Callable
from itertools import count, takewhile
from typing import Any
from weakref import WeakKeyDictionary

from tracestore.dialects import Dialect
from tracestore.dialects.prose_actions import may_hold_action
from tracestore.recording import scope
from tracestore.recording.run import Run
from tracestore.recording.surroundings import Surroundings
from tracestore.values import to_text

PROXY = "proxy"
"""Stands for a process id where the proxy made the model call, since it cannot tell for whom."""


class _Asker:
    """The process that asks a model, and the replies whose tool calls it has yet to answer."""

    def __init__(self, surroundings: Surroundings) -> None:
        is_joined = scope.ambient is not None and scope.ambient.run.surroundings is surroundings
        self.pid = scope.pid
        self.name = str(scope.pid) if is_joined else PROXY
        self.numbers = count()
        self.calls: dict[int, set[str]] = {}
        """By the number of each reply that waits, the ids of its calls. Calls in prose have none."""


_askers: WeakKeyDictionary[Surroundings, _Asker] = WeakKeyDictionary()


def _asker(surroundings: Surroundings) -> _Asker:
    if (asker := _askers.get(surroundings)) is None or asker.pid != scope.pid:
        asker = _askers[surroundings] = _Asker(surroundings)
    return asker


def note_reply(run: Run, dialect: Dialect, request: dict[str, Any], response: Any) -> None:
    if (surroundings := run.surroundings) is None:
        return
    reply = dialect.reply(response)
    if reply.calls or (not any(map(request.get, dialect.offering.fields)) and may_hold_action(reply.text)):
        asker = _asker(surroundings)
        number = next(asker.numbers)
        asker.calls[number] = {to_text(call.provider_id) for call in reply.calls if call.provider_id}
        surroundings.claim(f"awaits-{asker.name}-{number}")


def note_request(run: Run, dialect: Dialect, request: dict[str, Any]) -> None:
    if (surroundings := run.surroundings) is None or not (asker := _asker(surroundings)).calls:
        return
    items = dialect.items(request)
    turns = (turn for place in reversed(range(len(items))) for turn in reversed(dialect.turns_at(items, place)))
    answered = {to_text(turn.answers) for turn in takewhile(lambda turn: turn.role != "assistant", turns)}
    for number, ids in list(asker.calls.items()):
        if not ids or ids & answered:
            asker.calls.pop(number, None)
            surroundings.claim(f"answered-{asker.name}-{number}")


def is_in_a_tool(has: Callable[[str], bool], asker: object) -> bool:
    """Whether the process with this id, or `PROXY`, has been asked for a tool and has yet to send its result."""
    numbers = takewhile(lambda number: has(f"awaits-{asker}-{number}"), count())
    return any(not has(f"answered-{asker}-{number}") for number in numbers)
