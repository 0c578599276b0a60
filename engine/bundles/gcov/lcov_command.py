"""Find and run lcov, with the gcov that matches a compiler."""

import contextlib
import fcntl
import itertools
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tracestore.engine.bundles.gcov.records import Compiler
from tracestore.errors import InputError

_CAPTURES_MAX = 8
_CAPTURE_S_MAX = 3600

# gcov reports a file that it cannot use, and may still succeed.
_TROUBLE = re.compile(r"(?i)\bwarning:|:(corrupted|overflowed|not a gcov|version '|\w+ mismatch)|^(invalid|unexpected)")
_SLOW_JSON_WARNING = "using JSON module"

_FOR_LCOV_1 = ("--rc", "lcov_branch_coverage=1")
# lcov 2 finds fault with the lines and functions of ordinary C++, and with moved sources. Neither bears on a branch.
# An error that is named once still warns.
_FOR_LCOV_2 = (
    *("--rc", "branch_coverage=1", "--rc", "function_coverage=0"),
    *("--ignore-errors", "inconsistent,inconsistent,source,source"),
)


@dataclass(frozen=True)
class LcovTools:
    """The lcov and the gcov that can read one compiler's files."""

    lcov: str
    lcov_version: str
    gcov: tuple[str, ...]
    gcov_version: str

    def capture(self, folder: Path, scratch: Path, *, initial: bool) -> str:
        """The tracefile for a folder, with exclusion markers ignored."""
        gcov, settings, tracefile = scratch / "gcov", scratch / "lcovrc", scratch / "tracefile"
        gcov.write_text(f'#!/bin/sh\nexec {shlex.join(self.gcov)} "$@"\n')
        gcov.chmod(0o700)
        settings.touch()  # The user's own settings could change the keys.
        options = _FOR_LCOV_1 if "version 1." in self.lcov_version else _FOR_LCOV_2
        command = [self.lcov, "--capture", "--directory", ".", *options, "--quiet"]
        if initial:
            command.append("--initial")
        command += ["--no-markers", f"--config-file={settings}", f"--gcov-tool={gcov}", f"--output-file={tracefile}"]
        with _capture_slot():
            status, remarks = _run(command, folder, scratch)
        troubles = [line for line in remarks if _TROUBLE.search(line) and _SLOW_JSON_WARNING not in line]
        if status or troubles or not tracefile.exists():
            said = " ".join((troubles or remarks)[-3:]).replace(f"{folder}/", "")
            raise InputError(f"lcov failed, with {self.gcov_version}: {said or 'it wrote nothing'}")
        try:
            return tracefile.read_bytes().decode()
        except UnicodeDecodeError:  # Perl writes a path in Latin-1 if it can.
            return tracefile.read_bytes().decode("latin-1")


def find_lcov(compiler: Compiler) -> LcovTools:
    lcov = shutil.which("lcov")
    if lcov is None:
        raise InputError("only lcov can read this build's coverage files. Install lcov, or build with gcc 11 or 12.")
    clang = compiler.name == "clang"
    for name in ["llvm-cov"] if clang else [f"gcov-{compiler.major}", "gcov"]:
        if path := shutil.which(name):
            gcov = (path, "gcov") if clang else (path,)
            version = _version(*gcov)
            if clang or re.search(rf"\) {compiler.major}\.", version):
                return LcovTools(lcov, _version(lcov), gcov, version)
    wanted = "llvm-cov" if clang else f"gcov-{compiler.major}, or a gcov of that release,"
    raise InputError(f"lcov needs {wanted} on the PATH to read this build. Install it, or build with gcc 11 or 12.")


def _version(*command: str) -> str:
    environment = {**os.environ, "LC_ALL": "C"}
    try:
        done = subprocess.run([*command, "--version"], capture_output=True, env=environment, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise InputError(f"cannot ask for its version: {error}", command[0]) from None
    return done.stdout.decode(errors="replace").strip().partition("\n")[0]


def _run(command: list[str], folder: Path, scratch: Path) -> tuple[int, list[str]]:
    with subprocess.Popen(
        command,
        cwd=folder,
        env={**os.environ, "LC_ALL": "C", "TMPDIR": str(scratch)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        process_group=0,
    ) as process:
        try:
            output, _ = process.communicate(timeout=_CAPTURE_S_MAX)
        except subprocess.TimeoutExpired:
            raise InputError("lcov did not finish within an hour") from None
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    return process.returncode, output.decode(errors="replace").splitlines()


@contextlib.contextmanager
def _capture_slot() -> Iterator[None]:
    """Wait for one of a few lock files, which limit captures across threads and processes alike."""
    for slot in itertools.cycle(range(_CAPTURES_MAX)):
        path = Path(tempfile.gettempdir(), f"tracestore-lcov-{os.getuid()}-{slot}.lock")
        with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.01)
                continue
            yield
            return
