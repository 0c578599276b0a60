"""What a tool does to its framework's state through the context that it is handed.

A replay does not run the tool, but the framework steers by that state. So the writes are logged as a step of the call,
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

from tracestore.capture.executions import executions_here
from tracestore.capture.seams import Args, Replacement, capturing, seam
from tracestore.errors import LimitError
from tracestore.recording.pauses import FrameworkStep
from tracestore.recording.run import Run
from tracestore.values import canonical, encode

STATE = "state"
"""The label of a target that parallel calls share, and whose methods only assign, so that twice is as good as once."""

_LEVELS_MAX = 4  # Further down a value is compared whole, which also ends a cycle.
_OVERLAPPING_WRITES_MAX = 256

_noticed: dict[object, str] = {}
"""Each seam, with its name. They are the only methods that a recording can have a replay call."""
_holders: set["ContextWrites"] = set()
"""The running calls that hold a part of their `STATE`."""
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
                write = {"on": label, "call": method, "args": list(given[0]), "kwargs": given[1]}
                if len(args) == 2 and type(args[0]) is str:  # A secret is known by its name, so they stay together.
                    write |= {"args": [], "named": dict([given[0]])}
                if not reads:
                    writes.add(write)
                elif isinstance(result, list | set) or fields_of(result) is not None:
                    writes.hold(write, lambda: result)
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
        if not reads:  # It may replace a value that this call, or a parallel one, has changed in place.
            for holder in [one for one in _holders.copy() if one.targets.get(STATE) is target]:
                holder.settle(STATE, stored=args)
        if inspect.isasyncgenfunction(inspect.unwrap(original)):  # An async context manager.
            return edit
        return call_async if inspect.iscoroutinefunction(original) else lambda: note(original(target, *args, **kwargs))

    for method in methods:
        if getattr(owner, method) not in _noticed:
            seam(owner, method, when=executions_here)(partial(plan, method))
            _noticed[getattr(owner, method)] = method


@dataclasses.dataclass
class _Held:
    """A value that a tool may change in place."""

    write: Args
    """How a replay gets at it."""
    get: Callable[[], Any]
    before: "_Snapshot"


class ContextWrites:
    """One call's writes. Each names its target by its label here."""

    def __init__(self, **targets: Any) -> None:
        self.targets = targets
        self.served: list[Args] = []
        """The writes that the log has for this call, and that are still to be made again."""
        self._made: list[Args] = []
        self._held: list[_Held] = []

    def follow(self, label: str, target: Any, counts: Callable[[Any], bool] = lambda name: True) -> None:
        """Also log changes to this dict or object, which has no methods to notice. `counts` picks among its names."""
        self.targets[label] = target
        self.hold({"on": label}, lambda: {name: one for name, one in (fields_of(target) or {}).items() if counts(name)})

    def hold(self, write: Args, get: Callable[[], Any]) -> None:
        if not any(held.before.value is get() for held in self._held):
            self._held.append(_Held(write, get, _snapshot(get())))
        if write["on"] == STATE:
            _holders.add(self)

    def add(self, write: Args) -> None:
        self._made.append({**write, "turn": next(_turns)})

    def settle(self, label: str | None = None, stored: tuple[Any, ...] = ()) -> None:
        """Add what has been changed in place so far, but for values that are being `stored` whole."""
        for held in self._held:
            if label in (None, held.write["on"]) and (changes := list(_changes(held.before, value := held.get()))):
                held.before = _snapshot(value)
                if not any(one is value for one in stored):
                    self.add({**held.write, "changes": changes})

    def take(self) -> list[Args]:
        """The writes since this was last asked."""
        self.settle()
        _holders.discard(self)
        made, self._made = self._made, []
        return made

    def log(self) -> None:
        if writes := self.take():
            _STEP.log(depth=depth_here(), writes=writes)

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


def depth_here() -> int:
    """How many calls are around this code. It tells a call's own steps from those of the calls inside it."""
    return len(scope.within) if (scope := capturing()) else 0


def writes_at(depth: int) -> ContextWrites | None:
    """Those of the call that the log is answering here, if a step that was logged at this depth is its own."""
    around = executions_here()
    return around[-1].writes if around and depth == depth_here() else None


def _serve(depth: int, writes: list[Args]) -> Args:
    """Keep the writes until the answer has come, since they may have to be awaited."""
    if own := writes_at(depth):
        own.served += writes
        _STEP.log(depth=depth, writes=writes)
    return {"depth": depth, "writes": writes}


_STEP = FrameworkStep("context.writes", _serve)


async def _redo(target: Any, write: Args) -> None:
    if "call" in write:
        if write["call"] not in _noticed.values():
            return
        args = next(iter(write["named"].items())) if "named" in write else write.get("args", ())
        target = getattr(target, write["call"])(*args, **write.get("kwargs", {}))
    async with contextlib.AsyncExitStack() as stack:
        if inspect.isawaitable(target):
            target = await target
        elif isinstance(target, contextlib.AbstractAsyncContextManager):
            target = await stack.enter_async_context(target)
        for change in write.get("changes", ()):
            _apply(target, change)


def fields_of(value: Any) -> dict[Any, Any] | None:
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
    content: object = None


def _snapshot(value: Any, level: int = 0) -> _Snapshot:
    if level < _LEVELS_MAX and (fields := fields_of(value)) is not None:
        return _Snapshot(value, {name: _snapshot(part, level + 1) for name, part in fields.copy().items()})
    return _Snapshot(value, content=_content(value))


def _content(value: Any) -> object:
    """What a value holds. The inside of any other object, such as a client, is its own business."""
    with contextlib.suppress(LimitError):
        if isinstance(value, list | set | str | int | float) or fields_of(value) is not None:
            return canonical(encode(value))
    return id(value)


def _changes(before: _Snapshot, value: Any, path: tuple[Any, ...] = ("",)) -> Iterator[Args]:
    """Each change: the path of a dict, and what was set in it or removed. The value itself has the empty name."""
    is_alike = type(value) is type(before.value)
    if before.parts is None or not is_alike:
        if not is_alike or _content(value) != before.content:
            yield {"path": list(path[:-1]), "set": {path[-1]: value}}
        return
    fields = (fields_of(value) or {}).copy()
    yield from ({"path": list(path), "removed": name} for name in before.parts if name not in fields)
    for name, part in fields.items():
        if name in before.parts:
            yield from _changes(before.parts[name], part, (*path, name))
        else:
            yield {"path": list(path), "set": {name: part}}


def _apply(root: Any, change: Args) -> None:
    holder = {"": root}
    for name in change["path"]:
        fields = fields_of(holder.setdefault(name, {}))
        holder = {} if fields is None else fields
    if "removed" in change:
        holder.pop(change["removed"], None)
    for name, new in change.get("set", {}).items():
        if type(old := holder.get(name)) is type(new) and isinstance(old, list | set):
            items = list(new or ())  # In place, since others may hold it too.
            old.clear()
            (old.extend if isinstance(old, list) else old.update)(items)
        else:
            holder[name] = new
