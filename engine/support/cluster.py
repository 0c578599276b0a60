"""A connection to a Dask scheduler, whose results are ordinary futures."""

import os
import re
from collections.abc import Callable
from concurrent.futures import Future
from importlib import import_module
from typing import Any, TypeVar

from tracestore.errors import InputError, TracestoreError
from tracestore.version import __version__

R = TypeVar("R")
T = TypeVar("T")

_CONNECT_S_MAX = 10
_WORKERS_S_MAX = 30


class ClusterError(InputError):
    """The cluster is at fault, and the same work may succeed later."""


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            distributed: Any = import_module("distributed")
        except ImportError:
            raise InputError("a scheduler needs Dask: install tracestore with its `dask` extra") from None
        if not re.fullmatch(r"(?:(?:tcp|tls|wss?)://)?[^/]+:\d{1,5}/?", address):
            raise InputError(f"a scheduler's address looks like tcp://10.0.0.1:8786, and {address!r} does not")
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_S_MAX, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ClusterError(f"cannot reach the scheduler at {address}: {error}") from None
        try:
            self._client.wait_for_workers(1, timeout=_WORKERS_S_MAX)
        except TimeoutError:
            self._client.close()
            raise ClusterError(f"the scheduler at {address} has had no worker for {_WORKERS_S_MAX} s") from None
        self.width: int = sum(self._client.nthreads().values())
        self._pending: set[Any] = set()

    def submit(self, work: Callable[[], R], arrive: Callable[[R], T]) -> "Future[T]":
        """Run `work` there, and `arrive` here on what it gives."""
        result: Future[T] = Future()

        def done(remote: Any) -> None:
            self._pending.discard(remote)
            try:
                result.set_result(arrive(remote.result()))
            except TracestoreError as error:
                result.set_exception(error)
            except BaseException as error:
                result.set_exception(ClusterError(f"the cluster failed a batch: {type(error).__name__}: {error}"))

        remote = self._client.submit(_Task(work), key=f"tracestore-{os.urandom(12).hex()}", pure=False)
        self._pending.add(remote)
        remote.add_done_callback(done)
        return result

    def close(self) -> None:
        self._client.close()


class _Task:
    """One callable, so that Dask looks into none of it."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work, self._version = work, __version__

    def __call__(self) -> Any:
        if self._version != __version__:
            raise ClusterError(f"a worker has tracestore {__version__}, and this machine has {self._version}")
        return self._work()
