"""Put off joining a run until this process is about to do something that the run would log.

Joining loads some sixty modules, and most Pythons under a command never need them. So this file, which `sitecustomize`
loads by its path, uses only a little of the standard library.
"""

# ruff: noqa: PTH100, PTH108, PTH110, PTH118, PTH120, PTH123, PTH208
import _signal  # type: ignore[import-not-found]
import _socket
import atexit
import builtins
import contextlib
import errno
import functools
import gc
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

POINTED_VARIABLE = "TRACESTORE_POINTED"

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_JOINING_DEPTH = 500
_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.ENOENT)
_OF_FILES = {"open", "os.remove", "os.rmdir", "os.truncate", "os.rename", "os.link", "os.symlink", "sqlite3.connect"}
_EVENTS = {
    *_OF_FILES,
    *("os.chdir", "os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.system"),
    *("socket.__new__", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo"),
    *("_thread.start_new_thread", "tracestore.import", "os.putenv"),
}
# The supervisor has to be told of a variable with such a name, before its value is printed.
_OF_SECRETS = ("KEY", "TOKEN", "SECRET", "PASS", "PW", "CRED", "AUTH", "JWT", "PSK")
# The first two replace what joining relies on, and what the others read from a terminal must not be logged.
_DELICATE = ("unittest.mock", "_pytest", "pdb", "getpass")


class Start:
    """How things stood when the process started, for a join that comes later."""

    def __init__(self, text: str, folder: str) -> None:
        self.invitation = text
        self.parent_pid = os.getppid()
        self.session_files = frozenset(os.listdir(folder))
        self.last_things: list[Callable[[], object]] = []
        """To be called after the program's own exit handlers."""
        atexit.register(lambda: [thing() for thing in self.last_things])


def check_writable(folder: str) -> None:
    """Raise if an agent's own sandbox keeps this process from the files of the session in this folder."""
    with open(os.path.join(folder, "setup.json"), "rb") as setup:
        segments = os.path.join(json.load(setup)["store"], "segments")
    while not os.path.exists(segments):
        segments = os.path.dirname(segments)
    for written in (folder, segments):
        try:
            os.close(os.open(probe := os.path.join(written, f".probe-{os.urandom(8).hex()}"), os.O_CREAT | os.O_WRONLY))
            os.unlink(probe)
        except OSError as error:
            if error.errno not in _PASSING:  # Otherwise it joins all the same, so that what it loses is counted.
                raise


def hide_proxy() -> dict[str, str]:
    """Show this process the variables as the user had them, since its own calls are captured without the proxy.

    Returns those that pointed at it. `proxy_variables` has the other side.
    """
    hidden = {}
    for change in json.loads(os.environ.get(POINTED_VARIABLE) or "[]"):
        if any(os.environ.get(name) != value for name, value in change["pointed"].items()):
            continue  # A program between the supervisor and us has chosen otherwise.
        hidden.update(change["pointed"])
        for name, own in change["own"].items():
            if own is None:
                del os.environ[name]
            else:
                os.environ[name] = own
            # What `os.system` and `os.execv` pass on is kept apart from `os.environ`, until the agent sets it.
            os.putenv(name, change["pointed"][name])
    return hidden


class Dormant:
    """Calls `join` once, just before a connection, a thread, a program, a write or the use of a captured library."""

    def __init__(
        self,
        join: Callable[[], None],
        stay_out: Callable[[str], None],
        awaited: dict[str, list[str]],
        when_imported: "Any",
    ) -> None:
        """`awaited` is as the invitation has it, and `when_imported` is `tracestore.capture.imports`'s."""
        self._stay_out, self._is_finalizing = stay_out, sys.is_finalizing
        self._join, self._path, self._events = join, list(sys.path), set(_EVENTS)
        self._modules = {*_DELICATE, *(name for name, classes in awaited.items() if not classes)}
        self._wires: list[_Tripwire] = []
        # An audit event would come too late for these, since joining wraps them.
        self._arm((subprocess.Popen, "__init__"), (threading.Thread, "start"), (_socket, "getaddrinfo"))
        self._arm((sys, "excepthook"))
        with contextlib.suppress(AttributeError, ValueError):  # There may be no standard input.
            if sys.stdin.isatty():
                self._arm((builtins, "input"), (sys.stdin, "read"), (sys.stdin, "readline"))
        for name in awaited.keys() - self._modules:
            when_imported(name, functools.partial(self._arm_classes, awaited[name]))
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._hear)
        if not self._modules.isdisjoint(sys.modules):  # Another `sitecustomize` or a `.pth` file has imported one.
            self.wake()

    def wake(self) -> None:
        if not self._events:
            return
        self._events.clear()
        if self._is_finalizing():  # Nothing can be imported any longer.
            self._stay_out("it first acted in a finaliser, as it was exiting")
            return
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
        with _undisturbed(), _importing_from(self._path), contextlib.ExitStack() as stack:
            for wire in self._wires:
                stack.enter_context(wire.lifted())
            self._join()
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            # Any `exec` of text, as in making a named tuple, has Python forget to exit as one that was interrupted.
            with contextlib.suppress(KeyboardInterrupt):
                exec("raise KeyboardInterrupt")

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in self._modules or not self._events:
            return None
        self.wake()
        finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]  # Joining has added to them.
        return next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)

    def _arm(self, *places: tuple[object, str]) -> None:
        self._wires += [_Tripwire(owner, name, self.wake) for owner, name in places]

    def _arm_classes(self, names: list[str], module: object) -> None:
        if self._events and all(hasattr(module, name) for name in names):
            self._arm(*((getattr(module, name), "__init__") for name in names))
        else:
            self.wake()

    def _hear(self, event: str, arguments: "tuple[Any, ...]") -> None:
        """The hook that joining adds comes after this one, and so is told of this very event too."""
        if event not in self._events:
            return
        try:
            if event == "os.putenv" and not any(word in os.fsdecode(arguments[0]).upper() for word in _OF_SECRETS):
                return
            if _changes_a_file(event, *arguments) if event in _OF_FILES else not _is_probing(event):
                self.wake()
        except Exception:
            if not self._is_finalizing():  # Then any module may have been emptied, this one included.
                raise


def _is_probing(event: str) -> bool:
    """Whether this is the making of the socket by which urllib3, as it is imported, looks for IPv6."""
    frame = sys._getframe(2).f_back if event == "socket.__new__" else None
    return frame is not None and frame.f_code.co_name == "_has_ipv6"


def _changes_a_file(event: str, path: object, *rest: "Any") -> bool:
    if event == "open" and (not rest[1] & _WRITING or isinstance(path, int)):
        return False
    return not (
        isinstance(path, str) and (path in (os.devnull, ":memory:") or path.rstrip(".0123456789").endswith(".pyc"))
    )


class _Tripwire:
    """Stands in for a function. Its first call wakes the process, and goes on to what joining has put in its place."""

    def __init__(self, owner: object, name: str, wake: Callable[[], None]) -> None:
        self._owner, self._name = owner, name
        self._next = getattr(owner, name)

        @functools.wraps(self._next)
        def stand_in(*args: "Any", **kwargs: "Any") -> "Any":
            wake()
            return self._next(*args, **kwargs)

        self._stand_in = stand_in
        setattr(owner, name, stand_in)

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        """Let the block wrap the function itself, beneath whatever the program has put around it meanwhile."""
        outermost = getattr(self._owner, self._name)
        setattr(self._owner, self._name, self._next)
        try:
            yield
        finally:
            self._next = getattr(self._owner, self._name)
            if outermost is not self._stand_in:
                setattr(self._owner, self._name, outermost)


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    """Hold back the program's signal handlers and its collector, and make room on its stack."""
    handled = [number for number in _signal.valid_signals() if callable(_signal.getsignal(number))]
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, handled)
    depth_max, collects = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(min(depth_max + _JOINING_DEPTH, 2**31 - 1))
    gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.enable()
        sys.setrecursionlimit(depth_max)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


@contextlib.contextmanager
def _importing_from(path: list[str]) -> Iterator[None]:
    """Import as at the start, so that a program's own `queue.py` or `types.py` is not taken for the standard one."""
    library, now = os.path.dirname(os.__file__), list(sys.path)
    files = {
        name: getattr(sys.modules[name], "__file__", None) for name in sys.stdlib_module_names & sys.modules.keys()
    }
    added = tuple(os.path.join(os.path.abspath(entry), "") for entry in now if entry not in path)
    own = [name for name, file in files.items() if file and file.startswith(added) and not file.startswith(library)]
    hidden = {name: sys.modules.pop(name) for name in own}
    sys.path[:] = path
    try:
        yield
    finally:
        sys.path[:] = now
        sys.modules.update(hidden)
