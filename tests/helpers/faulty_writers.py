"""An agent of several processes that brings faults on itself, and a driver that records it once for each seed.

The faults are the kernel's own. A limit on the size of files stands for a full disk: it cuts a write short, and fails
the next. Each tool and each fault reports itself through a pipe, which none of the faults can reach.
"""

import contextlib
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import tracestore

FAULTS = ("full_disk", "short_write", "kill", "removal")
_WRITERS = {"fork": 8, "thread": 2, "pool": 1, "program": 1, "inner_run": 4}
_DEPTH_MAX = 2


def faults_of(seed):
    rng = random.Random(seed)
    return ["kill"] if seed % 8 == 0 else rng.sample(FAULTS, rng.randint(1, len(FAULTS)))


def _report(kind, entry):
    os.write(int(os.environ["LEDGER"]), json.dumps([kind, entry]).encode() + b"\n")


@tracestore.tool
def read(token, runs):
    _report("ran", ["read", token, runs])
    return random.Random(token).randbytes(400).hex()


@tracestore.tool
def delete_database(token, runs):
    _report("ran", ["delete_database", token, runs])


def _limit_files(pid, size):
    with contextlib.suppress(ProcessLookupError):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def _inject(fault, rng, may_die):
    supervisor, store = int(os.environ["SUPERVISOR"]), Path(os.environ["TRACESTORE_DIR"])
    chance = rng.random()
    if fault == "kill" and not may_die:
        return
    _report("faults", fault)
    if fault == "full_disk":
        size = rng.choice([0, 0, resource.RLIM_INFINITY])
        for pid in [0, supervisor] if chance < 0.1 else [0]:
            _limit_files(pid, size)
    elif fault == "short_write":
        _limit_files(supervisor if chance < 0.1 else 0, rng.randrange(1, 3000))
    elif fault == "kill":
        signal.setitimer(signal.ITIMER_REAL, chance / 2000)  # So that it also lands inside a write.
    elif fault == "removal" and chance < 0.15:
        shutil.rmtree(store, ignore_errors=True)
    elif fault == "removal" and (segments := _segments(store)):
        segments[int(chance * len(segments))].unlink(missing_ok=True)


def _segments(store):
    with contextlib.suppress(FileNotFoundError):
        return sorted((store / "segments").iterdir())
    return []


def work(seed, name="", runs=(), may_die=False):
    """Be one writer. `runs` are the inner runs that it is in. One that `may_die` leaves no process behind."""
    rng, faults, waits = random.Random(f"{seed} {name}"), faults_of(seed), []
    for step in range(rng.randint(3, 6)):
        token, chance = f"{name}.{step}", rng.random()
        if rng.random() < (0.05, 0.1, 0.25)[seed % 3]:  # A lone fault has no other fault's gap to hide behind.
            _inject(rng.choice(faults), rng, may_die)
        if chance < (0.3 if name else 0.7) and name.count(".") < _DEPTH_MAX and not may_die:
            [kind] = rng.choices(list(_WRITERS), list(_WRITERS.values()))
            waits.append(_start(kind, seed, token, list(runs), rng.random() < 0.6))
        else:
            (delete_database if chance > 0.94 else read)(token, list(runs))
    for wait in waits:
        wait()


def _start(kind, seed, name, runs, may_die):
    """Start another writer, and give the function that waits for it."""
    if kind == "fork":
        if (pid := os.fork()) == 0:
            work(seed, name, runs, may_die)
            os._exit(0)
        return lambda: os.waitpid(pid, 0)
    if kind == "program":
        command = [sys.executable, __file__, "work", json.dumps([seed, name, runs, may_die])]
        return subprocess.Popen(command, pass_fds=[int(os.environ["LEDGER"])]).wait
    if kind == "inner_run":
        with contextlib.suppress(tracestore.StoreError), tracestore.open().run() as run:
            _start("fork", seed, name, [*runs, run.id], may_die)() if may_die else work(seed, name, [*runs, run.id])
    elif kind == "thread":
        (thread := threading.Thread(target=work, args=[seed, name, runs])).start()
        thread.join()
    else:
        import multiprocessing

        with contextlib.suppress(OSError), multiprocessing.get_context("fork").Pool(1) as pool:  # It ends by a kill.
            pool.apply(read, [name, runs])
    return lambda: None


def record(seed, store):
    """Record one seed. Gives the calls that really ran, the faults, and whether the recording was said to be made."""
    from tracestore.engine.running.drivers.record import record_command

    ledger, writing = os.pipe()
    if (supervisor := os.fork()) == 0:
        status = 1
        try:
            os.environ.update(LEDGER_PATH=f"/proc/{os.getpid()}/fd/{writing}", SUPERVISOR=str(os.getpid()))
            command = [sys.executable, __file__, "work", json.dumps([seed])]
            list(record_command(tracestore.open(store), command))
            status = 0
        except tracestore.StoreError:
            status = 2
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(status)
    os.close(writing)
    reported = {"ran": [], "faults": []}
    with os.fdopen(ledger, "rb") as pipe:
        for kind, entry in map(json.loads, pipe):
            reported[kind].append(entry)
    status = os.waitstatus_to_exitcode(os.waitpid(supervisor, 0)[1])
    rng = random.Random(f"{seed} afterwards")
    if "removal" in faults_of(seed) and rng.random() < 0.5 and len(segments := _segments(store)) > 1:
        rng.choice(segments).unlink()
        reported["faults"].append("removal")
    return {"seed": seed, "status": status, **reported}


if __name__ == "__main__" and sys.argv[1] == "work":
    if "LEDGER" not in os.environ:
        os.environ["LEDGER"] = str(os.open(os.environ["LEDGER_PATH"], os.O_WRONLY))
    work(*json.loads(sys.argv[2]))
elif __name__ == "__main__":
    stores = Path(sys.argv[3])
    for seed in range(int(sys.argv[2])):
        print(json.dumps(record(seed, stores / str(seed))), flush=True)
