"""What bubblewrap can do on this machine, and the parts of its command that all our sandboxes share."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

TEMPORARY_FOLDERS = ("/tmp", "/var/tmp")
HOST_DEVICES = tuple(f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty"))
"""`--dev` binds the machine's own, which root owns."""

ROOT_KEEPS = {"CHOWN": 0, "DAC_OVERRIDE": 1, "FOWNER": 3, "FSETID": 4, "KILL": 5, "SETGID": 6, "SETUID": 7}
"""Root's capabilities in a program's sandbox, with their numbers. None reaches past the sandbox's mounts."""
ROOT_KEEPS |= {"NET_BIND_SERVICE": 10, "SETFCAP": 31}  # The last lets an agent make a sandbox of its own.

_PROBE_S_MAX = 10


class Support(NamedTuple):
    """What sandbox this machine can make."""

    program: str = ""
    has_overlays: bool = False
    lacking: str | None = None
    """Why there is no sandbox, if there is none."""


def support() -> Support:
    if sys.platform != "linux":
        return Support(lacking="it needs Linux")
    if (program := shutil.which("bwrap")) is None:
        return Support(lacking="bubblewrap is not installed")
    return _probed(program)


@functools.cache
def _probed(program: str) -> Support:
    walls = [program, *namespaces(is_closed=True), "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
    with tempfile.TemporaryDirectory(prefix="tracestore-") as folder:
        (Path(folder) / "old" / "inner").mkdir(parents=True)
        # Some kernels mount an overlay, and then cannot make a folder anew in it.
        renewing = ["--chdir", folder, "/bin/sh", "-c", "rm -r old && mkdir old && test ! -e old/inner"]
        if _failure([*walls, *overlay(folder), *renewing]) is None:
            return Support(program, has_overlays=True)
    failure = _failure([*walls, "--chdir", "/", "/bin/sh", "-c", ":"])
    return Support(program, lacking=failure and f"bubblewrap does not work ({failure})")


def _failure(command: list[str]) -> str | None:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_S_MAX, env={"PATH": os.defpath}
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    said = done.stderr.decode(errors="replace").strip()
    return (said or f"exit status {done.returncode}") if done.returncode else None


def namespaces(*, is_closed: bool) -> list[str]:
    """The options for namespaces. Root gets no user namespace, in which it could not read other users' files."""
    return ["--unshare-pid", "--die-with-parent", *(["--unshare-net", "--unshare-ipc"] if is_closed else [])]


def overlay(folder: str) -> list[str]:
    """A folder in which writes go to memory."""
    return ["--overlay-src", folder, "--tmp-overlay", folder]


def in_place(paths: Iterable[str], how: str = "--ro-bind-try") -> list[str]:
    """Bubblewrap's arguments that mount each path where it is outside, and make a link again as a link."""
    mounts = []
    for path in map(Path, paths):
        mounts += ["--symlink", str(path.readlink()), str(path)] if path.is_symlink() else [how, str(path), str(path)]
    return mounts
