"""A shard in a process of its own, so that reading counters is not held to one core."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any

from tracestore.engine.bundles.runner.config import ShardConfig
from tracestore.engine.bundles.runner.shard import Batch, CaseResult, Shard
from tracestore.engine.support.children import start_connected
from tracestore.errors import InputError, TracestoreError


class ShardProcess:
    def __init__(self, config: ShardConfig) -> None:
        self._process, self._connection = start_connected(__name__, stdin=subprocess.PIPE)
        try:
            self._ask(config)
        except BaseException:
            self.close()
            raise

    def run(self, batch: Batch, seconds: float) -> list[CaseResult]:
        results: list[CaseResult] = self._ask((batch, seconds))
        return results

    def _ask(self, message: Any) -> Any:
        try:
            self._connection.send(message)
            answer = self._connection.recv()
        except (EOFError, OSError):
            raise InputError(f"a shard's process ended with status {self._process.wait()}") from None
        if isinstance(answer, TracestoreError):
            raise answer
        return answer

    def interrupt(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def close(self) -> None:
        self.interrupt()
        self._process.wait()
        self._connection.close()


def _leave(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()


def _await_interruption() -> None:
    """Standard input ends when the parent says so, and when it is killed."""
    os.read(0, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGTERM, _leave)
    threading.Thread(target=_await_interruption, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError), contextlib.ExitStack() as stack:
        try:
            shard = stack.enter_context(contextlib.closing(Shard(connection.recv())))
            connection.send(None)
            while True:
                connection.send(shard.run(*connection.recv()))
        except TracestoreError as error:
            connection.send(error)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
