"""One shard: an executor that runs cases in turn, and the ruler that turns their counters into branches."""

import contextlib
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tracestore.engine.bundles.runner.config import Rig
from tracestore.engine.bundles.runner.executor.messages import Execution, Job, receive, send
from tracestore.engine.bundles.runner.sandbox import OPT_OUT, housing
from tracestore.errors import InputError

Batch = list[tuple[str, Job]]
"""Each job with the id of its case."""

_EXIT_S_MAX = 10


class Outcome(NamedTuple):
    execution: Execution
    covered: int | None = None
    """A bit for each branch, or None if it wrote no counters."""
    negative: dict[str, int] | None = None


class Unsound(InputError):
    """What was measured cannot be trusted, so the run must end with no result."""


class Shard:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        with contextlib.ExitStack() as stack:
            try:
                if rig.work:
                    rig.work.mkdir(parents=True, exist_ok=True)
                scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="tracestore-", dir=rig.work))
                command, place = housing(rig, Path(scratch))
                self._complaints = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(
                    command, stdin=pipe, stdout=pipe, stderr=self._complaints, env={}, start_new_session=True
                )
            except OSError as error:
                raise InputError(f"cannot set up a shard: {error}") from None
            stack.callback(self._end)
            assert self._process.stdin and self._process.stdout
            self._orders, self._results = self._process.stdin, self._process.stdout
            try:
                send(self._orders, tuple(place))
                receive(self._results)
            except (EOFError, BrokenPipeError):
                advice = f". {OPT_OUT}" * rig.isolation.sandbox
                raise InputError(f"cannot start a shard: {self._last_words()}{advice}") from None
            self._stack = stack.pop_all()

    def run(self, batch: Batch, seconds: float) -> list[Outcome]:
        """Of as many of the first jobs as start within `seconds`, and of one at least."""
        outcomes: list[Outcome] = []
        try:
            send(self._orders, ([tuple(job) for _, job in batch], seconds))
            while (message := receive(self._results)) is not None:
                if isinstance(message, str):
                    raise InputError(message)
                for execution in message:
                    outcomes.append(self._measured(Execution(*execution)))
        except InputError as error:
            raise Unsound(f"the case {batch[len(outcomes)][0]!r} spoiled the replay: {error}") from None
        except (EOFError, BrokenPipeError, ValueError):
            case_id = batch[min(len(outcomes), len(batch) - 1)][0]
            raise InputError(f"a shard died at or just after the case {case_id!r}: {self._last_words()}") from None
        return outcomes

    def _measured(self, execution: Execution) -> Outcome:
        ruler, profiles, execution = self._rig.ruler, execution.profiles, execution._replace(profiles=None)
        if ruler is None or not profiles:
            return Outcome(execution)
        try:
            counts = ruler.counts(profiles)
        except InputError as error:
            if not execution.was_cut_off:
                raise
            counts = np.zeros(len(ruler.keys), np.int64)
            for name, content in profiles.items():
                with contextlib.suppress(InputError):
                    counts += ruler.counts({name: content})
            execution = execution._replace(error=str(error))
        covered = int.from_bytes(np.packbits(counts > 0, bitorder="little").tobytes(), "little")
        negative = {ruler.keys[place]: int(counts[place]) for place in np.flatnonzero(counts < 0).tolist()}
        return Outcome(execution, covered, negative or None)

    def _last_words(self) -> str:
        self.interrupt()
        status = self._process.wait()
        self._complaints.seek(0)
        said = self._complaints.read().decode(errors="replace").strip().rpartition("\n")[2]
        return said.rstrip(".") or f"its executor ended with status {status}"

    def interrupt(self) -> None:
        """From any thread. The executor kills its case, cleans up and ends."""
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
