"""LangGraph's control flow as a tool's outcome, and a `Command` in a form that holds in another run.

A handoff passes on the messages of the graph's state, and LangGraph merges them by ids that are new in each run. So the
log refers to those messages by their place, and a replay puts in the ones that its own state has there.
"""

import contextlib
import copy
import dataclasses
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tracestore.capture.seams import Args
from tracestore.recording import pauses


def adapt(errors: Any) -> None:
    pauses.signal(errors.GraphInterrupt)
    pauses.signal(errors.ParentCommand, pauses.RETURNED)


@dataclasses.dataclass(frozen=True)
class FromState:
    """Stands for messages of the state that a tool was given."""

    key: str
    place: int | None = None
    """Counted from the end. None is for all of them."""
    changed: Any = None
    """The message that replaces or removes that one, without its id."""


class Commands:
    """Converts the outcome of one call, to and from that form."""

    def __init__(self, injected: Args, provider_id: str | None) -> None:
        self._message = sys.modules["langchain_core.messages.base"].BaseMessage
        self._state = {key: list(items) for key, items in self._message_lists(injected)}
        self._provider_id = provider_id
        self._live: list[tuple[Any, Any]] = []

    def logged(self, outcome: Any) -> Any:
        """What to log for the tool's result, or for its exception."""
        self._live.append((portable := _converted(outcome, self._to_references), outcome))
        return portable

    def given(self, outcome: Any) -> Any:
        """What the agent gets: the tool's very own object, if the tool has run."""
        for portable, own in self._live:
            if portable is outcome:
                return own
        return _converted(outcome, self._from_references)

    def _message_lists(self, injected: Args) -> Iterator[tuple[str, list[Any]]]:
        for name, value in injected.items():
            state = getattr(value, "state", value)  # A `ToolRuntime` holds it.
            fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {name: state})
            for key, items in fields.items():
                if isinstance(items, list) and items and isinstance(items[-1], self._message):
                    yield str(key), items

    def _to_references(self, items: list[Any]) -> list[Any]:
        if not any(isinstance(item, self._message) for item in items):
            return items
        places: dict[str | None, tuple[str, int]] = {}
        for key, messages in self._state.items():
            if items[: len(messages)] == messages:
                items = [FromState(key), *items[len(messages) :]]
            places |= {getattr(one, "id", None): (key, place) for place, one in enumerate(messages, -len(messages))}

        def reference(item: Any) -> Any:
            if not isinstance(item, self._message) or item.id is None or item.id not in places:
                return item
            key, place = places[item.id]
            is_same = item == self._state[key][place]
            return FromState(key, place, None if is_same else item.model_copy(update={"id": None}))

        return list(map(reference, items))

    def _from_references(self, items: list[Any]) -> list[Any]:
        found = []
        for item in items:
            if not isinstance(item, FromState):
                found.append(item)
            elif item.place is None:
                found += self._state.get(item.key, [])
            elif -item.place <= len(messages := self._state.get(item.key, [])):
                now = messages[item.place]
                found.append(now if item.changed is None else item.changed.model_copy(update={"id": now.id}))
        # After a fork's point, the model asks for an equal call under a new id.
        answers = [item for item in items if isinstance(item, self._message) and item.type == "tool"]
        if self._provider_id and answers and all(answer.tool_call_id != self._provider_id for answer in answers):
            answers[-1].tool_call_id = self._provider_id
        return found


@contextlib.contextmanager
def raised_as(convert: Callable[[Any], Any]) -> Iterator[None]:
    """Convert an exception too, since a graph that a tool runs raises the command that it has for its parent."""
    try:
        yield
    except Exception as error:
        if (converted := convert(error)) is error:
            raise
        raise converted from None


def _converted(outcome: Any, convert: Callable[[list[Any]], list[Any]]) -> Any:
    """`outcome`, with each list inside a `Command` passed through `convert`. What holds none is returned as it is."""
    types, errors = sys.modules.get("langgraph.types"), sys.modules.get("langgraph.errors")
    if types is None:
        return outcome

    def inside(value: Any) -> Any:
        if isinstance(value, types.Command):
            graph = value.graph and "|".join(part.partition(":")[0] for part in value.graph.split("|"))  # No task ids.
            return dataclasses.replace(value, graph=graph, update=inside(value.update), goto=inside(value.goto))
        if isinstance(value, types.Send):
            send = copy.copy(value)
            send.arg = inside(value.arg)
            return send
        if type(value) is dict:
            return {key: inside(item) for key, item in value.items()}
        if type(value) is list:
            return convert(list(map(inside, value)))
        return tuple(map(inside, value)) if type(value) is tuple else value

    if errors and isinstance(outcome, errors.ParentCommand):
        return errors.ParentCommand(inside(outcome.args[0]))
    parts = outcome if type(outcome) is list else [outcome]
    return inside(outcome) if any(isinstance(part, types.Command) for part in parts) else outcome
