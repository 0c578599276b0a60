"""The executor's main loop. It reads an `ExecutorSetup` and then batches of launches, and writes their executions."""

import contextlib
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .case import RunningCase
from .counter_files import CounterTree
from .feeds import Feeds
from .folder import HeldFolder, lay_out
from .messages import CaseLaunch, Execution, ExecutorSetup, Fatal, receive, send
from .shared_objects import SharedObjects, libc

_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36
_HELD_S_MAX = 0.05


class _Executor:
    def __init__(self, setup: ExecutorSetup) -> None:
        self._setup = setup
        self._area = HeldFolder(setup.area)
        self._temporary = list(map(HeldFolder, setup.temporary))
        self._counter_tree = CounterTree(setup.counter_tree, setup.objects)
        self._shared = SharedObjects() if setup.caps else None  # Outside a sandbox, they are everybody's.
        self._sink = os.open(os.devnull, os.O_WRONLY)
        self._wakeup, signalled = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(signalled, warn_on_full_buffer=False)

    def execute(self, launch: CaseLaunch) -> Execution:
        feeds = Feeds()
        try:
            try:
                self._area.enter()
                stdin = lay_out(launch, feeds, stdin_in_cwd=self._setup.canonical)
                running = RunningCase(self._setup, launch, feeds, stdin, self._sink)
            except (OSError, ValueError) as error:
                return Execution("setup_error", error=str(error))
            return running.finish(self._wakeup, sys.stdin.fileno())._replace(counter_files=self._counter_tree.take())
        finally:
            feeds.close()
            for folder in (self._area, *self._temporary):
                folder.empty()
            if self._shared:
                self._shared.remove()


def _prepare(setup: ExecutorSetup, make_read_only: Callable[[Iterable[str]], None]) -> None:
    """Give this process what cases are to inherit, whatever it was started with, and put it out of their reach."""
    os.umask(0o022)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGPIPE, signal.SIGXFSZ}:
        signal.signal(number, signal.SIG_DFL)  # A namespace's first process gets no signal that it does not handle.
    for number in (signal.SIGCHLD, signal.SIGXCPU):
        signal.signal(number, lambda *_: None)
    for kind, limit in setup.limits.items():
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (limit, limit) if hard < 0 or limit < hard else (hard, hard))
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")  # Should memory run out all the same, the kernel is to pick a case.
    if setup.read_only:
        make_read_only(setup.read_only)
    prctl = libc.prctl
    if prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) or prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        raise OSError("this kernel does not let a process adopt orphans")


def serve(make_read_only: Callable[[Iterable[str]], None]) -> None:
    """Run cases until the shard hangs up. `make_read_only` is passed in, since nothing else can be imported here."""
    orders, results = sys.stdin.buffer, sys.stdout.buffer
    with contextlib.suppress(EOFError, BrokenPipeError):
        setup = ExecutorSetup(*receive(orders))
        _prepare(setup, make_read_only)
        executor = _Executor(setup)
        while True:
            send(results, None)
            for message in _messages(executor, *receive(orders)):
                send(results, message)


def _messages(executor: _Executor, launches: list[Any], seconds: float) -> Iterator[list[Any] | str]:
    """Run launches, and give their executions several at a time.

    Waking the shard after each would cost both processes their caches.
    """
    done: list[Any] = []
    started = sent = time.monotonic()
    for launch in launches:
        try:
            done.append(tuple(executor.execute(CaseLaunch(*launch))))
        except (Fatal, OSError) as error:
            yield from (done, str(error))
            raise EOFError from None
        if (now := time.monotonic()) > started + seconds:
            break
        if now > sent + _HELD_S_MAX:
            yield done
            done, sent = [], time.monotonic()
    yield done
