"""Where a shard's executor lives: in a bubblewrap sandbox or, if the user asks, on the bare machine.

A sandbox lasts as long as its shard, since starting one costs more than most cases. Its root holds only the system's
programs and libraries, since a socket or a fifo can be written to even on a read-only mount.
"""

import os
import platform
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

from tracestore.engine.bundles.runner import executor
from tracestore.engine.bundles.runner.config import ShardConfig
from tracestore.engine.bundles.runner.executor.messages import ExecutorSetup
from tracestore.engine.running.sandbox import capabilities
from tracestore.engine.running.sandbox.bubblewrap import HOST_DEVICES, TEMPORARY_FOLDERS, in_place
from tracestore.errors import InputError
from tracestore.limits import MIB

ASAN_OPTIONS = "abort_on_error=1:detect_leaks=0:symbolize=1"

OPT_OUT = "If a container or a virtual machine already isolates this one, pass --no-sandbox"

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/sys", "/nix/store", "/gnu/store")
_ROOT_OWNS = ("/proc", *HOST_DEVICES)
_TEMPORARY = (*TEMPORARY_FOLDERS, "/dev/shm")
_SERVE = (
    "import sys; sys.path += sys.argv[1:]; from executor.main import serve; "
    "from capabilities import make_read_only; serve(make_read_only)"
)
_SYMBOLIZERS = ("llvm-symbolizer", *(f"llvm-symbolizer-{version}" for version in range(25, 10, -1)), "addr2line")


def executor_command(config: ShardConfig, scratch: Path) -> tuple[list[str], ExecutorSetup]:
    """The command that starts an executor, and what to tell it. `scratch` is the shard's own empty folder."""
    if sys.platform != "linux":
        raise InputError("cases can only be run on Linux. Use the toolchain image")
    for name in ("case", "profile"):
        (scratch / name).mkdir()
    symbolizer = None if config.reader else next(filter(None, map(shutil.which, _SYMBOLIZERS)), None)
    symbolizer = symbolizer and os.path.realpath(symbolizer)
    python, code = os.path.realpath(sys.executable), Path(executor.__file__).parent
    last_step = Path(capabilities.__file__)
    if not config.isolation.sandbox:
        setup = _setup(config, _protected_copy(config.build, scratch / "build"), scratch, symbolizer)
        return [python, "-I", "-S", "-c", _SERVE, str(code.parent), str(last_step.parent)], setup
    setup = _setup(config, Path("/build"), Path("/work"), symbolizer)
    mounts = [*in_place(_SYSTEM), "--proc", "/proc", "--dev", "/dev"]
    for folder in _TEMPORARY:
        mounts += ["--tmpfs", folder]
    for path in _beyond_system([python, symbolizer, str(config.build / config.binary)]):
        mounts += ["--ro-bind", path, path]
    mounts += ["--ro-bind", str(config.build), "/build", "--ro-bind", str(code), "/runner/executor"]
    mounts += ["--ro-bind", str(last_step), f"/runner/{last_step.name}"]
    for folder in (own := (setup.area, setup.counter_tree)):
        mounts += ["--bind", str(scratch / Path(folder).name), folder] if config.work else ["--tmpfs", folder]
    setup = setup._replace(
        temporary=_TEMPORARY,
        read_only=_ROOT_OWNS if os.geteuid() == 0 else (),
        in_memory=_TEMPORARY if config.work else _TEMPORARY + own,
        caps=(config.isolation.memory_mb * MIB, config.isolation.processes),
        limits=setup.limits | _fork_limit(config.isolation.processes),
    )
    if (bwrap := shutil.which("bwrap")) is None:
        raise InputError(f"cases run in a sandbox, which needs bubblewrap: install it. {OPT_OUT}")
    isolation = ["--unshare-all", "--as-pid-1", "--new-session", "--cap-drop", "ALL", "--chdir", "/"]
    isolation += ["--cap-add", "CAP_SYS_ADMIN"] if setup.read_only else []
    read_only = ["--remount-ro", "/dev", "--remount-ro", "/"]
    return [bwrap, *isolation, *mounts, *read_only, python, "-I", "-S", "-c", _SERVE, "/runner"], setup


def _setup(config: ShardConfig, build: Path, work: Path, symbolizer: str | None) -> ExecutorSetup:
    if config.reader:
        variables = {"GCOV_PREFIX": str(work / "profile"), "GCOV_PREFIX_STRIP": str(config.prefix_strip)}
    else:
        variables = {
            "ASAN_OPTIONS": ASAN_OPTIONS,
            "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1:symbolize=1",
            **({"ASAN_SYMBOLIZER_PATH": symbolizer} if symbolizer else {}),
        }
    return ExecutorSetup(
        binary=str(build / config.binary),
        area=str(work / "case"),
        counter_tree=str(work / "profile"),
        objects=config.objects,
        variables={name.encode(): os.fsencode(value) for name, value in variables.items()},
        canonical=config.rules.is_canonical,
        keeps_stderr=not config.reader,
        limits=config.rules.limits(sanitised=not config.reader),
    )


def _beyond_system(programs: list[str | None]) -> list[str]:
    """Python, and what these programs load, where that is not the system's."""
    paths = {os.path.realpath(sys.base_prefix) + "/lib", sys.base_prefix + "/lib", *filter(None, programs[:2])}
    if ldd := shutil.which("ldd"):
        listed = subprocess.run([ldd, *filter(None, programs)], capture_output=True, env={}).stdout
        paths.update(re.findall(r"^\t(?:.* => )?(/.*) \(0x", os.fsdecode(listed), re.MULTILINE))
    needed = sorted({os.path.normpath(path) for path in paths if Path(path).exists()})
    return [path for path in needed if not any(path.startswith(f"{folder}/") for folder in (*_SYSTEM, *needed))]


def _fork_limit(processes: int) -> dict[int, int]:
    """A limit on processes as a backstop, since the executor counts them only at intervals.

    It takes Linux 5.14, from which the kernel counts a namespace's own.
    """
    version = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    return {resource.RLIMIT_NPROC: 2 * processes + 1} if version >= (5, 14) else {}


def _protected_copy(build: Path, copy: Path) -> Path:
    def without_scratch(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(folder, name) == copy.parent.parent]

    shutil.copytree(build, copy, symlinks=True, ignore=without_scratch)
    for path in (*copy.rglob("*"), copy):
        if not path.is_symlink():
            path.chmod(path.stat().st_mode & 0o555)
    return copy
