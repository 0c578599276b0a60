"""A task that is in no run works for the run that sent it an item through an `asyncio.Queue`.

That lasts until it calls `task_done`. While it holds items of two open runs, or an item of none, it works for neither.
"""

import functools
from contextvars import ContextVar
from typing import Any

from tracestore.recording import scope
from tracestore.recording.scope import Scope

_SENDERS = "_tracestore_senders"
"""On a queue: by the id of each waiting item, the scopes that have put it there, the earliest first."""

_working_for: ContextVar[tuple[Scope, ...]] = ContextVar("tracestore.working_for", default=())
"""The scopes that this task was lent with the items that it holds, one for each run."""


def follow(queue_class: Any) -> None:
    put, get, done = queue_class.put_nowait, queue_class.get_nowait, queue_class.task_done

    @functools.wraps(put)
    def put_nowait(queue: Any, item: Any) -> None:
        put(queue, item)
        if scope.open_runs and (here := scope.current()) is not None:
            vars(queue).setdefault(_SENDERS, {}).setdefault(id(item), []).append(here)

    @functools.wraps(get)
    def get_nowait(queue: Any) -> Any:
        item = get(queue)
        if (senders := vars(queue).get(_SENDERS)) or _working_for.get():
            _work_for(take_sender(senders or {}, id(item)))
        return item

    @functools.wraps(done)
    def task_done(queue: Any) -> None:
        done(queue)
        if _working_for.get() and _is_free():
            _working_for.set(())
            scope.active.set(None)

    queue_class.put_nowait, queue_class.get_nowait, queue_class.task_done = put_nowait, get_nowait, task_done


def take_sender(senders: dict[int, list[Scope]], key: int) -> Scope | None:
    if key not in senders:
        return None
    sender = senders[key].pop(0)
    if not senders[key]:
        del senders[key]
    return sender


def _is_free() -> bool:
    """Whether this task has no run of its own."""
    here = scope.current()
    return not scope.is_outside.get() and (here is None or here in _working_for.get())


def _work_for(sender: Scope | None) -> None:
    if not _is_free():
        return
    others = [
        held for held in _working_for.get() if held.run.is_open and (sender is None or held.run is not sender.run)
    ]
    if sender is None:
        _working_for.set(tuple(others))
        scope.active.set(None)
        return
    # Not a branch, since that would renumber the sender's later strands at a moment that chance decides.
    lent = Scope(sender.run, sender.parent, sender.lane, sender.strand, sender.within)
    _working_for.set((*others, lent))
    scope.active.set(None if others else lent)
