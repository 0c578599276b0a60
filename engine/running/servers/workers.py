"""A task or thread that one request has started stops being that request's once it takes another's job from a queue.

It is then like a worker that began with the server. A pool looks the same, but who puts an item there has taken one.
"""

import functools
import sys
from typing import Any
from weakref import WeakKeyDictionary

from tracestore.recording import scope
from tracestore.recording.queues import take_sender
from tracestore.recording.run import Run

_USE = "_tracestore_use"


class _Use:
    """What requests have done with one queue."""

    def __init__(self) -> None:
        self.senders: dict[int, list[scope.Scope]] = {}
        self.takers: WeakKeyDictionary[Run, bool] = WeakKeyDictionary()
        """The requests that have taken an item, and whether each has taken one of its own."""

    def note_taken(self, item: object) -> None:
        sender, here = take_sender(self.senders, id(item)), _in_a_request()
        if here is None:
            return
        is_own = sender is not None and sender.run is here.run
        is_job = sender is not None and not is_own and sender.run not in self.takers
        self.takers[here.run] = is_own or self.takers.get(here.run, False)
        # Otherwise it may be the request itself, which waits to hear from another.
        is_worker = self.takers[here.run] or getattr(here.run.journal.holder, "is_answered", False)
        if is_job and is_worker and here.parent is None:
            scope.active.set(None)


def _in_a_request() -> scope.Scope | None:
    return here if (here := scope.current()) and here.run.journal.holder else None


def follow_workers() -> None:
    for name in ("queue", "asyncio.queues"):
        if hasattr(sys.modules.get(name), "PriorityQueue"):
            _follow(sys.modules[name].Queue)
            _follow(sys.modules[name].PriorityQueue)


@functools.cache
def _follow(queue_class: Any) -> None:
    """Wrap the two methods that are there for subclasses, since a threads' queue holds its lock in them."""
    put, get = queue_class._put, queue_class._get

    def _put(queue: Any, item: object) -> None:
        put(queue, item)
        if here := _in_a_request():
            if _USE not in vars(queue):
                vars(queue)[_USE] = _Use()
            vars(queue)[_USE].senders.setdefault(id(item), []).append(here)

    def _get(queue: Any) -> object:
        item = get(queue)
        if use := vars(queue).get(_USE):
            use.note_taken(item)
        return item

    queue_class._put, queue_class._get = _put, _get
