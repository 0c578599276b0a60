"""What a tool does to its framework's state through the context that it is handed.

A replay does not run the tool, but the framework steers by that state. So the writes are logged with the call's result,
and made again when the log answers it. An adapter names the methods that write, with `notice`, and gives each call a
`ContextWrites` with the objects whose writes count.
"""

import contextlib
import copy
import dataclasses
import inspect
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from tracestore.capture.seams import Args, Replacement, executions_here, seam
from tracestore.errors import LimitError
from tracestore.recording.run import Run
from tracestore.values import Plain, encode

STATE = "state"
"""The label of a target that parallel calls share, and whose methods only assign, so that twice is as good as once."""

_LEVELS_MAX = 4  # Further down a value is compared whole, which also ends a cycle.
_OVERLAPPING_WRITES_MAX = 256

_noticed: set[str] = set()
"""The only methods that a recording can have a replay call."""
_turns = itertools.count()
_redone: WeakKeyDictionary[Run, deque[tuple[object, Args]]] = WeakKeyDictionary()


def notice(owner: type, *methods: str, reads: bool = False, copies: bool = False) -> None:
    """Log calls of these methods on a call's targets.

    One that `reads` matters only if the tool changes what it returns, in place. One that `copies` keeps a copy of its
    arguments, so that later changes to them do not count.
    """

    def plan(method: str, original: Any, target: Any, /, *args: Any, **kwargs: Any) -> Replacement:
        def note(result: Any) -> Any:
            given = copy.deepcopy((args, kwargs)) if copies else (args, kwargs)
            for writes, label in watching:
                writes.add({"on": label, "call": method, "args": list(given[0]), "kwargs": given[1]}, result, reads)
            return result

        async def call_async() -> Any:
            return note(await original(target, *args, **kwargs))

        @contextlib.asynccontextmanager
        async def edit() -> Any:
            async with original(target, *args, **kwargs) as edited:
                before = _snapshot(edited)
                yield edited
            for writes, label in watching:
                writes.add({"on": label, "call": method, "changes": list(_changes(before, edited))})

        around = (execution.writes for execution in executions_here() if execution.writes)
        watching = [(writes, label) for writes in around for label, one in writes.targets.items() if one is target]
        if not watching:
            return None
        if inspect.isasyncgenfunction(inspect.unwrap(original)):  # An async context manager.
            return edit
        return call_async if inspect.iscoroutinefunction(original) else lambda: note(original(target, *args, **kwargs))

    _noticed.update(methods)
    for method in methods:
        seam(owner, method, when=executions_here)(partial(plan, method))


class ContextWrites:
    """One call's writes. Each names its target by its label here."""

    def __init__(self, **targets: Any) -> None:
        self.targets = targets
        self.served: list[Args] = []
        """The writes that the log has for this call, and that are still to be made again."""
        self._made: list[tuple[Args, Callable[[], list[Any]] | None]] = []

    def follow(self, label: str, target: Any, counts: Callable[[Any], bool] = lambda name: True) -> None:
        """Also log changes to this dict or object, which has no methods to notice. `counts` picks among its names."""
        self.targets[label] = target

        def counted() -> Args:
            return {name: value for name, value in (_fields(target) or {}).items() if counts(name)}

        before = _snapshot(counted())
        self._made.append(({"on": label}, lambda: list(_changes(before, counted()))))

    def add(self, write: Args, result: Any = None, reads: bool = False) -> None:
        if not reads:
            self._made.append(({**write, "turn": next(_turns)}, None))
        elif isinstance(result, list | set) or _fields(result) is not None:
            before = _snapshot(result)
            self._made.append((write, lambda: [] if self._is_written(result) else list(_changes(before, result))))

    def _is_written(self, value: Any) -> bool:
        """Whether the tool stored the value back, so that the log has it already."""
        return any(one is value for write, changes in self._made if not changes for one in write.get("args", ()))

    def made(self) -> list[Args]:
        """The writes, once the tool has ended."""
        writes = []
        for write, find_changes in self._made:
            if find_changes is None:
                writes.append(write)
            elif changes := find_changes():
                writes.append({**write, "changes": changes, "turn": next(_turns)})
        return writes

    def log(self) -> None:
        self.made()

    async def redo(self, run: Run) -> None:
        writes, self.served = self.served, []
        redone = _redone.setdefault(run, deque(maxlen=_OVERLAPPING_WRITES_MAX))
        for write in writes:
            # An agent that has changed since may hand its tool less.
            if (target := self.targets.get(write["on"])) is not None:
                await _redo(target, write)
        if turns := [write["turn"] for write in writes if write["on"] == STATE and STATE in self.targets]:
            # Parallel calls need not end in the order of their writes, and the last write has to win.
            state = self.targets[STATE]
            others = [write for target, write in redone if target is state and write["turn"] > min(turns)]
            own = [write for write in writes if write["on"] == STATE]
            for write in sorted([*own, *others], key=lambda write: write["turn"]) if others else ():
                await _redo(state, write)
            redone.extend((state, write) for write in own)


async def _redo(target: Any, write: Args) -> None:
    if "call" in write:
        if write["call"] not in _noticed:
            return
        target = getattr(target, write["call"])(*write.get("args", ()), **write.get("kwargs", {}))
    async with contextlib.AsyncExitStack() as stack:
        if inspect.isawaitable(target):
            target = await target
        elif isinstance(target, contextlib.AbstractAsyncContextManager):
            target = await stack.enter_async_context(target)
        for change in write.get("changes", ()):
            _apply(target, change)


def _fields(value: Any) -> dict[Any, Any] | None:
    """The dict that holds a value's parts, if it is a dict or a plain record."""
    if isinstance(value, dict):
        return value
    if hasattr(type(value), "__pydantic_fields__"):
        # LlamaIndex's untyped state keeps its keys apart.
        keys: Args | None = (getattr(value, "__pydantic_private__", None) or {}).get("_data")
        declared: Args = vars(value)
        return declared if keys is None or declared else keys
    is_record = dataclasses.is_dataclass(value) and not isinstance(value, type) and hasattr(value, "__dict__")
    return vars(value) if is_record else None


class _Snapshot(NamedTuple):
    """A value as it was."""

    value: Any
    parts: "dict[Any, _Snapshot] | None" = None
    plain: Plain = None


def _snapshot(value: Any, level: int = 0) -> _Snapshot:
    if level < _LEVELS_MAX and (fields := _fields(value)) is not None:
        return _Snapshot(value, {name: _snapshot(part, level + 1) for name, part in fields.copy().items()})
    return _Snapshot(value, plain=_content(value))


def _content(value: Any) -> Plain:
    """What a value holds. The inside of any other object, such as a client, is its own business."""
    with contextlib.suppress(LimitError):
        if isinstance(value, list | set | str | int | float) or _fields(value) is not None:
            return encode(value)
    return id(value)


def _changes(before: _Snapshot, value: Any, path: tuple[Any, ...] = ()) -> Iterator[Args]:
    """Each changed place, with its new value unless it was removed."""
    is_alike = type(value) is type(before.value)
    if before.parts is None or not is_alike:
        if not is_alike or _content(value) != before.plain:
            yield {"path": list(path), "value": value}
        return
    fields = (_fields(value) or {}).copy()
    yield from ({"path": [*path, name]} for name in before.parts if name not in fields)
    for name, part in fields.items():
        if name in before.parts:
            yield from _changes(before.parts[name], part, (*path, name))
        else:
            yield {"path": [*path, name], "value": part}


def _apply(root: Any, change: Args) -> None:
    holder, name = {"": root}, ""
    for step in change["path"]:
        fields = _fields(holder.setdefault(name, {}))
        holder, name = {} if fields is None else fields, step
    old, new = holder.get(name), change.get("value")
    if "value" not in change:
        holder.pop(name, None)
    elif type(old) is type(new) and isinstance(old, list | set):  # In place, since others may hold it too.
        items = list(new or ())
        old.clear()
        (old.extend if isinstance(old, list) else old.update)(items)
    else:
        holder[name] = new
