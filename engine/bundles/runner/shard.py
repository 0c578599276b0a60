"""One shard: an executor that runs cases in turn, and the reader that turns their counters into branches."""

import contextlib
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tracestore.engine.bundles.runner.config import ShardConfig
from tracestore.engine.bundles.runner.executor.messages import CaseLaunch, Execution, receive, send
from tracestore.engine.bundles.runner.isolation import ASAN_OPTIONS, OPT_OUT, executor_command
from tracestore.engine.bundles.sanitisers import TRACED_SIGNALS, crash_of, is_worth_logging
from tracestore.errors import InputError

Batch = list[tuple[str, CaseLaunch]]
"""Launches, each with the id of its case."""

_EXIT_S_MAX = 10
_TRACING = {b"ASAN_OPTIONS": f"{ASAN_OPTIONS}:handle_abort=1:handle_sigill=1:handle_sigtrap=1".encode()}


class CaseResult(NamedTuple):
    """How a case ended, and the branches that it covered."""

    execution: Execution
    covered: int | None = None
    """A bit for each branch, or None if it wrote no counters."""
    negative: dict[str, int] | None = None
    stack: str | None = None
    """Where it crashed on a sanitiser build, if it did so with no report."""

    @property
    def stderr(self) -> str:
        return self.execution.stderr.decode(errors="replace")


class UnsoundReplay(InputError):
    """Raised when what was measured cannot be trusted, so that the run must end with no result."""


class Shard:
    """A running executor, and the pipes to it."""

    def __init__(self, config: ShardConfig) -> None:
        self._config = config
        with contextlib.ExitStack() as stack:
            try:
                if config.work:
                    config.work.mkdir(parents=True, exist_ok=True)
                scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="tracestore-", dir=config.work))
                command, setup = executor_command(config, Path(scratch))
                self._stderr = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(
                    command, stdin=pipe, stdout=pipe, stderr=self._stderr, env={}, start_new_session=True
                )
            except OSError as error:
                raise InputError(f"cannot set up a shard: {error}") from None
            stack.callback(self._end)
            assert self._process.stdin and self._process.stdout
            self._orders, self._results = self._process.stdin, self._process.stdout
            try:
                send(self._orders, tuple(setup))
                receive(self._results)
            except (EOFError, BrokenPipeError):
                advice = f". {OPT_OUT}" if config.isolation.sandbox else ""
                raise InputError(f"cannot start a shard: {self._cause_of_death()}{advice}") from None
            self._stack = stack.pop_all()

    def run(self, batch: Batch, seconds: float) -> list[CaseResult]:
        """The results of as many of the first cases as start within `seconds`, and of one at least."""
        results = self._execute(batch, seconds)
        for place, result in enumerate([] if self._config.reader else results):
            if crash_of(result.execution) in TRACED_SIGNALS and not is_worth_logging(result.stderr):
                # The specification fixes the options of the run that counts, so the stack takes a second one.
                case_id, launch = batch[place]
                [traced] = self._execute([(case_id, launch._replace(overrides=_TRACING))], 0)
                results[place] = result._replace(stack=traced.stderr)
        return results

    def _execute(self, batch: Batch, seconds: float) -> list[CaseResult]:
        results: list[CaseResult] = []
        try:
            send(self._orders, ([tuple(launch) for _, launch in batch], seconds))
            while (message := receive(self._results)) is not None:
                if isinstance(message, str):
                    raise InputError(message)
                for execution in message:
                    results.append(self._measured(Execution(*execution)))
        except InputError as error:
            raise UnsoundReplay(f"the case {batch[len(results)][0]!r} spoiled the replay: {error}") from None
        except (EOFError, BrokenPipeError, ValueError):
            case_id = batch[min(len(results), len(batch) - 1)][0]
            raise InputError(f"a shard died at or just after the case {case_id!r}: {self._cause_of_death()}") from None
        return results

    def _measured(self, execution: Execution) -> CaseResult:
        reader, counter_files, execution = (
            self._config.reader,
            execution.counter_files,
            execution._replace(counter_files=None),
        )
        if reader is None or not counter_files:
            return CaseResult(execution)
        try:
            counts = reader.counts(counter_files)
        except InputError as error:
            if not execution.was_cut_off:
                raise
            counts = np.zeros(len(reader.keys), np.int64)
            for name, content in counter_files.items():
                with contextlib.suppress(InputError):
                    counts += reader.counts({name: content})
            execution = execution._replace(error=str(error))
        covered = int.from_bytes(np.packbits(counts > 0, bitorder="little").tobytes(), "little")
        negative = {reader.keys[place]: int(counts[place]) for place in np.flatnonzero(counts < 0).tolist()}
        return CaseResult(execution, covered, negative or None)

    def _cause_of_death(self) -> str:
        self.interrupt()
        status = self._process.wait()
        self._stderr.seek(0)
        said = self._stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
        return said.rstrip(".") or f"its executor ended with status {status}"

    def interrupt(self) -> None:
        """Have the executor kill its case, clean up and end. Any thread may call this."""
        with contextlib.suppress(OSError):
            self._orders.close()

    def _end(self) -> None:
        self.interrupt()
        self._results.close()
        try:
            self._process.wait(_EXIT_S_MAX)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def close(self) -> None:
        self._stack.close()
