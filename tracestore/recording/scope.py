"""Which run, call and lane the running code belongs to.

A context variable reaches asyncio tasks and forked children, but not threads or pool workers, and nothing tells a
recorder that concurrent work has begun. So the first run wraps the standard library's ways to start some. The
wrappers change nothing for code outside a run.
"""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable
from contextvars import Context, ContextVar, copy_context
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from tracestore.events.vocabulary import Event, Lane, Strand
from tracestore.recording import generators, hooks

if TYPE_CHECKING:
    from tracestore.recording.run import Run

JOIN_VARIABLE = "TRACESTORE_JOIN"

T = TypeVar("T")

# A task may start a task without end. Past this depth, each counts as a sibling of the one that started it.
_LANES_DEEP_MAX = 12

Within = tuple[tuple[str, bool], ...]
"""The calls around some code, outermost first: each one's target, and whether a replay answers it from the log."""


class Scope:
    """A place in a run: the call that some code is inside, and which line of concurrent work it is on."""

    __slots__ = ("branches", "is_cleared", "is_held", "jobs", "lane", "owned", "parent", "run", "strand", "within")

    def __init__(
        self, run: "Run", parent: str | None = None, lane: Lane = (), strand: Strand = (), within: Within = ()
    ) -> None:
        self.run = run
        self.parent = parent
        self.lane = lane
        self.strand = strand
        self.within = within
        self.is_cleared = False
        """Whether it is sending a request that was logged or let through, whose connection needs no second look."""
        self.is_held = False
        """Whether a generator opened its run, so that the running code may be another generator's."""
        self.branches = 0
        self.jobs: dict[int, Scope] | None = None
        """By thread, the scopes of the pool jobs that were submitted from here and are running."""
        self.owned: str | None = None
        """The tool whose call a framework's seam has logged, and which further seams must not log again."""

    def branch(self) -> "Scope":
        """The scope of concurrent work that starts here and now."""
        self.branches += 1
        kept = _LANES_DEEP_MAX - 1
        lane, strand = (*self.lane[:kept], self.run.journal.tick()), (*self.strand[:kept], self.branches)
        branched = Scope(self.run, self.parent, lane, strand, self.within)
        branched.owned, branched.is_cleared = self.owned, self.is_cleared
        return branched

    def cleared(self) -> "Scope":
        cleared = Scope(self.run, self.parent, self.lane, self.strand, self.within)
        cleared.is_cleared = True
        return cleared

    def follows(self, work: T) -> T:
        """Return a thread, task or future that was started for this scope, having told a run that waits for those."""
        if (holder := self.run.journal.holder) is not None:
            holder.follow(work)
        return work

    def log(self, event: Event) -> None:
        """Log something that was noticed here, unless the run has ended."""
        if self.run.is_open:
            self.run.journal.write(event, self.lane)


active: ContextVar[Scope | None] = ContextVar("tracestore.scope")

ambient: Scope | None = None
"""The scope of all code that has no other, when a whole process or test is recorded."""

is_outside: ContextVar[bool] = ContextVar("tracestore.outside", default=False)
"""Whether code that has no scope is known to work for no run."""

open_runs: dict["Run", bool] = {}
"""This process's open runs, and whether the main thread opened each."""

pid = os.getpid()
"""This process's id, kept up to date across forks, since asking the system for each event costs too much."""


def current() -> Scope | None:
    """The scope of the running code, if it is inside a run that is still open."""
    try:
        scope = active.get()
    except LookupError:
        scope = _adopted()
        return scope.jobs.get(threading.get_ident(), scope) if scope and scope.jobs else scope
    if scope is not None and scope.is_held:
        scope = generators.running(scope)
    # A thread that outlives a metered run must be refused by the meter. A plain call would reach the real tool.
    if scope is not None and (scope.run.is_open or scope.run.meter):
        return scope.jobs.get(threading.get_ident(), scope) if scope.jobs else scope
    return ambient if ambient is not None and ambient.run.is_open and not is_outside.get() else None


def leave() -> None:
    """Put the running context outside every run, even where the whole process is recorded."""
    active.set(None)
    is_outside.set(True)


def _adopted() -> Scope | None:
    # A worker thread that is older than the run works for it, if nobody else could be meant.
    runs = list(open_runs.items())
    if len(runs) == 1 and runs[0][1] and threading.current_thread() is not threading.main_thread():
        return Scope(runs[0][0])
    return ambient


def is_joined() -> bool:
    """Whether this process is part of a supervised command. If so, what it prints may be sent to a model."""
    return JOIN_VARIABLE in os.environ


def join_if_invited() -> None:
    """Join now, for a command that was given a PYTHONPATH of its own. Any other has joined as it started."""
    if is_joined():
        hooks.join()


def _branch() -> Scope | None:
    return scope.branch() if (scope := current()) else None


class Bound:
    """A function that runs in a given scope. It can be pickled, so the scope reaches other processes too."""

    def __init__(self, function: Callable[..., Any], scope: Scope | None) -> None:
        self._function = function
        self._scope = scope
        self._is_outside = scope is None and (is_outside.get() or not open_runs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # One bound function may be called many times at once, and each call is a lane of its own.
        token, outside = active.set(self._scope and self._scope.branch()), is_outside.set(self._is_outside)
        try:
            return self._function(*args, **kwargs)
        finally:
            is_outside.reset(outside)
            active.reset(token)


def _wrap_start(start: Callable[..., Any]) -> Callable[..., Any]:
    def start_in_scope(thread: threading.Thread, /, *args: Any, **kwargs: Any) -> Any:
        if scope := _branch():
            run = thread.run

            def run_in_scope() -> None:
                vars(thread).pop("run", None)  # Or the thread and this closure keep each other alive.
                active.set(scope)
                run()

            vars(thread)["run"] = run_in_scope
            scope.follows(thread)
        return start(thread, *args, **kwargs)

    return start_in_scope


def _wrap_process_start(start: Callable[..., Any]) -> Callable[..., Any]:
    def start_in_scope(process: Any, /) -> Any:
        here = current()
        # A forked child keeps its scope, and a command's child joins the command's run by itself.
        joins = here and ambient and here.run is ambient.run and here.parent is None
        if here is None or joins or _is_forked(process) or "run" in vars(process):
            return start(process)
        vars(process)["run"] = Bound(functools.partial(type(process).run, process), here.branch())
        try:
            return start(process)
        finally:
            del vars(process)["run"]

    return start_in_scope


def _is_forked(process: Any) -> bool:
    method: str = getattr(process, "_start_method", None) or sys.modules["multiprocessing"].get_start_method()
    return method == "fork"


def _wrap_submit(submit: Callable[..., Any]) -> Callable[..., Any]:
    # Even with no scope: the worker may have been started in some other run.
    def submit_in_scope(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        here, job = current(), _branch()
        if args:
            args = (Bound(args[0], job), *args[1:])
        elif "func" in kwargs:
            kwargs["func"] = Bound(kwargs["func"], job)
        branches = here.branches if here else 0
        try:
            return submit(pool, *args, **kwargs)
        finally:
            if here:  # Whether the pool had to start a worker is chance, and must not renumber later strands.
                here.branches = branches

    return submit_in_scope


def _wrap_thread_submit(submit: Callable[..., Any]) -> Callable[..., Any]:
    """Also note each job's scope by its thread, since a job may run in a copy of its submitter's context."""
    in_scope = _wrap_submit(submit)

    def submit_marked(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not args or (here := current()) is None or (carried := active.get(None) or ambient) is None:
            return in_scope(pool, *args, **kwargs)
        jobs = carried.jobs = {} if carried.jobs is None else carried.jobs

        def job(*given: Any, **named: Any) -> Any:
            jobs[threading.get_ident()] = active.get() or carried
            try:
                return args[0](*given, **named)
            finally:
                del jobs[threading.get_ident()]

        return here.follows(in_scope(pool, job, *args[1:], **kwargs))

    return submit_marked


def _wrap_create_task(create_task: Callable[..., Any]) -> Callable[..., Any]:
    def create_task_in_scope(*args: Any, **kwargs: Any) -> Any:
        if (scope := _branch()) is None:
            return create_task(*args, **kwargs)
        # Not set in the caller's own context. The caller may be a finaliser that has interrupted the setting of
        # another variable, and Python 3.11 would then crash.
        context = copy_context()
        context.run(active.set, scope)
        return scope.follows(context.run(create_task, *args, **kwargs))

    return create_task_in_scope


def _follow_greenlet(greenlet: Any) -> None:
    """Give a starting greenlet a scope. It begins with an empty context, unless the program gives it one."""
    if greenlet.gr_context is None and (scope := _branch()):
        greenlet.gr_context = context = Context()
        context.run(active.set, scope)


POOL_MODULES = (
    "concurrent.futures.thread",
    "concurrent.futures.process",
    "multiprocessing.process",
    "multiprocessing.pool",
)
_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")

_unwrapped = {
    ("threading", "Thread", "start"): _wrap_start,
    ("concurrent.futures.thread", "ThreadPoolExecutor", "submit"): _wrap_thread_submit,
    ("concurrent.futures.process", "ProcessPoolExecutor", "submit"): _wrap_submit,
    ("asyncio.base_events", "BaseEventLoop", "create_task"): _wrap_create_task,
    ("uvloop", "Loop", "create_task"): _wrap_create_task,
    ("multiprocessing.process", "BaseProcess", "start"): _wrap_process_start,
    **{("multiprocessing.pool", "Pool", method): _wrap_submit for method in _POOL_METHODS},
}


def follow_concurrency() -> None:
    """`follow_imported`, with the pools. They load on first use, which is often inside the run."""
    for module, _, _ in list(_unwrapped):
        if module in POOL_MODULES:
            with contextlib.suppress(RuntimeError):  # Python is exiting, and will start no pool.
                import_module(module)
    follow_imported()


def follow_imported() -> None:
    """Wrap each thing once, of those that the program has imported. They are slow to load."""
    for target in list(_unwrapped):
        module, owner_name, method = target
        if (owner := getattr(sys.modules.get(module), owner_name, None)) and (wrap := _unwrapped.pop(target, None)):
            original = getattr(owner, method)
            setattr(owner, method, functools.wraps(original)(wrap(original)))
    if hasattr(sys.modules.get("asyncio"), "Queue"):
        _follow_queues()
    if hasattr(sys.modules.get("gevent"), "Greenlet"):
        _follow_greenlets()


@functools.cache
def _follow_queues() -> None:
    from tracestore.recording.queues import follow

    follow(sys.modules["asyncio"].Queue)


@functools.cache
def _follow_greenlets() -> None:
    sys.modules["gevent"].Greenlet.add_spawn_callback(_follow_greenlet)


def _before_fork() -> None:
    if here := current():
        here.run.journal.share()
    for run in list(open_runs):
        run.share_with_children()


def _after_fork_in_child() -> None:
    global pid
    pid = os.getpid()
    scope = current()
    open_runs.clear()
    if scope is not None:
        active.set(scope.branch())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)
