"""A pool of workers that are costly to start, keep state between tasks, and can be stopped in the middle of one.

`LocalPool` runs them on this machine, and `cluster.ClusterPool` on a Dask cluster. A worker decides for itself whether
it needs a process: `children.start_connected` gives it one.
"""

import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, ParamSpec, Protocol, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class PoolWorker(Protocol[P, R_co]):
    """What a pool holds. It is given one task at a time, and none after it has raised."""

    def run(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    def interrupt(self) -> None:
        """Make a `run` in another thread end soon."""

    def close(self) -> None: ...


class Pool(Protocol[P, R]):
    width: int
    """How many tasks run at once."""
    batch_s: float
    """About how long a task should take, so that handing it out costs little and slow work is still shared."""

    def submit(self, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        """Call `run` on the next worker that is free."""

    def close(self) -> None:
        """Drop the tasks that wait, and let go of the workers."""


class LocalPool(Generic[P, R]):
    """Workers on this machine, each driven by a thread."""

    batch_s = 0.2

    def __init__(self, new_worker: Callable[[], PoolWorker[P, R]], width: int) -> None:
        """Make all the workers at once, and raise the error of the first that cannot be made."""
        self.width = width
        self._threads = ThreadPoolExecutor(width)
        # The worker that ran last is used first, so that a light load does not warm them all up.
        self._idle = queue.LifoQueue[PoolWorker[P, R]]()
        self._failures: dict[PoolWorker[P, R], Exception] = {}
        self._starts = [self._threads.submit(new_worker) for _ in range(width)]
        try:
            for start in self._starts:
                self._idle.put(start.result())
        except BaseException:
            self.close()
            raise

    def submit(self, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        return self._threads.submit(self._run, *args, **kwargs)

    def _run(self, *args: P.args, **kwargs: P.kwargs) -> R:
        worker = self._idle.get()
        try:
            if worker in self._failures:  # Running it again could hide the cause behind one of its consequences.
                raise self._failures[worker]
            return worker.run(*args, **kwargs)
        except Exception as error:
            self._failures[worker] = error
            raise
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        workers = [start.result() for start in self._starts if start.exception() is None]
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.interrupt()
        self._threads.shutdown()
        for worker in workers:
            worker.close()
