"""The pool of workers that campaigns and bundles share."""

import contextlib
import itertools
import threading

import pytest

from tracestore.engine.support.pool import LocalPool


class Caller:
    """A worker whose task is a function of the worker."""

    def __init__(self):
        self.interrupted, self.is_closed = threading.Event(), False

    def run(self, task):
        return task(self)

    def interrupt(self):
        self.interrupted.set()

    def close(self):
        self.is_closed = True


def test_tasks_run_at_once_each_on_a_worker_of_its_own():
    together = threading.Barrier(3)

    def meet(worker):
        together.wait(30)
        return worker

    with contextlib.closing(LocalPool(Caller, 3)) as pool:
        workers = {future.result() for future in [pool.submit(meet) for _ in range(6)]}
    assert len(workers) == 3 and all(worker.is_closed for worker in workers)


def test_closing_interrupts_what_runs_and_drops_what_waits():
    started = threading.Event()

    def stay(worker):
        started.set()
        return worker.interrupted.wait(30), worker.is_closed

    pool = LocalPool(Caller, 1)
    running, waiting = pool.submit(stay), pool.submit(stay)
    assert started.wait(30)
    pool.close()
    assert running.result() == (True, False) and waiting.cancelled()


def test_a_worker_that_raised_is_given_no_more_work():
    ran = []
    with contextlib.closing(LocalPool(Caller, 1)) as pool:
        futures = [pool.submit(lambda worker: 1 / 0), pool.submit(ran.append)]
        assert [type(future.exception()) for future in futures] == [ZeroDivisionError] * 2
    assert ran == []


def test_the_others_are_closed_when_a_worker_cannot_be_made():
    made, numbers = [], itertools.count()

    def new_worker():
        if next(numbers) == 1:
            raise OSError("no room")
        made.append(worker := Caller())
        return worker

    with pytest.raises(OSError, match="no room"):
        LocalPool(new_worker, 3)
    assert [worker.is_closed for worker in made] == [True, True]
