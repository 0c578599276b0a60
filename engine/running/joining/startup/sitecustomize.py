"""Python runs this as it starts. It joins the process to the run that `tracestore record` or `replay` has begun.

Any Python that the command starts comes here, from 2.7 on, and its output may be a tool's result that goes to a model.
So this file keeps to old syntax and prints nothing. An agent with an environment of its own is lent our packages by
name, rather than having all of ours put on its path.
"""

# ruff: noqa: PTH100, PTH108, PTH110, PTH118, PTH119, PTH120, PTH208, RUF005, SIM105, UP031
import io
import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec  # noqa: F401
    from typing import Any  # noqa: F401

_HERE = os.path.dirname(os.path.abspath(__file__))
_OLDEST = (3, 11)
_NOTES = "unjoined.jsonl"
_COMPILED = ("msgspec", "zstandard")
_OF_SOCKETS = frozenset(["socket.getaddrinfo", "socket.bind", "socket.connect"])
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_SDKS = ("anthropic", "botocore", "cohere", "google.genai", "groq", "litellm", "mistralai", "ollama", "openai")


class _Lender:
    """An import finder that gives each package in `origins` from the file that is named there."""

    def __init__(self, origins):
        # type: (dict[str, str]) -> None
        self._origins = origins

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> ModuleSpec | None
        from importlib.util import spec_from_file_location

        if name not in self._origins:
            return None
        if name != "zstandard":
            return spec_from_file_location(name, self._origins[name])
        # An HTTP client that can import this one sends another Accept-Encoding. So only we get it, by another name.
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        is_ours = str(frame.f_globals.get("__name__")).startswith("tracestore.")
        return spec_from_file_location("tracestore_zstandard", self._origins[name]) if is_ours else None


def _lacking(origins):
    # type: (dict[str, str]) -> list[str]
    """The compiled packages of which neither the program nor we have a build for this Python."""
    from importlib.machinery import EXTENSION_SUFFIXES, PathFinder

    def is_built(name):
        # type: (str) -> bool
        spec = PathFinder.find_spec(name)
        folder = os.path.dirname((spec and spec.origin) or origins.get(name, ""))
        suffixes = tuple(suffix for suffix in EXTENSION_SUFFIXES if suffix != ".so")
        return os.path.basename(folder) == name and any(file.endswith(suffixes) for file in os.listdir(folder))

    return [name for name in _COMPILED if not is_built(name)]


def _load(name, path):
    # type: (str, str) -> Any
    """A module of ours, without the packages that it is in."""
    from importlib.util import module_from_spec, spec_from_file_location

    spec = spec_from_file_location(name, path)  # type: Any
    sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _prepare(text, invitation):
    # type: (str, dict[str, Any]) -> None
    """Join the run, now or when it matters. If that fails, nothing of ours is left for the program to import."""
    from importlib import import_module

    # Under a name that is not our package's, since what passes through it is the program's own doing.
    dormant = _load("tracestore_dormant", os.path.join(_HERE, "dormant.py"))
    origins, hidden = invitation["origins"], {}
    if not invitation.get("is_guard"):
        dormant.check_writable(invitation["folder"])
        hidden = dormant.hide_proxy()
    start = dormant.Start(text, invitation["folder"])
    # Always our own release, and the agent's own msgspec if it has one.
    ours = _Lender({name: origin for name, origin in origins.items() if name.startswith("tracestore")})
    sys.meta_path[:] = [ours] + sys.meta_path + [_Lender(origins)]

    def join():
        # type: () -> None
        modules = set(sys.modules)
        try:
            import_module("tracestore.engine.running.joining.join").join(start)
        except Exception as error:
            sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _Lender)]
            for name in set(sys.modules) - modules:
                if name.partition(".")[0] in origins:
                    del sys.modules[name]
            os.environ.update(hidden)
            _stay_out(invitation, "%s: %s" % (type(error).__name__, error))

    if invitation.get("awaited"):
        path = os.path.join(os.path.dirname(origins["tracestore"]), "capture", "imports.py")
        when_imported = _load("tracestore.capture.imports", path).when_imported
        dormant.Dormant(join, lambda reason: _stay_out(invitation, reason), invitation["awaited"], when_imported)
    else:
        join()


class _Outsider:
    """Tells the supervisor of a Python that has not joined, and of the connections that the proxy does not see."""

    def __init__(self, folder, reason):
        # type: (str, str) -> None
        self._notes, self._about = (
            os.path.join(folder, _NOTES),
            {"python": sys.executable or "Python", "reason": reason},
        )
        self._roll = os.path.join(folder, "roll")
        self._urls = " ".join(os.environ.values())
        self._servers = []  # type: list[Any]
        self._names = {}  # type: dict[Any, set[str]]
        self._reached = {}  # type: dict[tuple[str, int], bool]
        self._connects = self._is_agent = False

    def note(self, **facts):
        # type: (Any) -> None
        try:
            with io.FileIO(self._notes, "a") as notes:  # A Python that is exiting has no `open`.
                notes.write((json.dumps(dict(self._about, connects=self._connects, **facts)) + "\n").encode())
        except Exception:
            try:
                os.unlink(self._roll)  # That takes no room on a full disk, and leaves the run a gap.
            except OSError:
                pass  # As in an agent's own read-only sandbox.

    def hear(self, event, arguments):
        # type: (str, tuple[Any, ...]) -> None
        if event in _OF_SOCKETS:
            try:
                getattr(self, "_" + event.partition(".")[2])(*arguments)
            except Exception:
                pass  # The call itself is about to say what is wrong.

    def _getaddrinfo(self, host, port, *more):
        # type: (Any, Any, Any) -> None
        self._names.setdefault(int(port), set()).add(host if isinstance(host, str) else host.decode())

    def _bind(self, sock, address):
        # type: (Any, Any) -> None
        import weakref

        self._servers.append(weakref.ref(sock))

    def _connect(self, sock, address):
        # type: (Any, Any) -> None
        if not isinstance(address, tuple):
            return
        if not self._connects:
            self._connects = True
            self.note()
        number, port = address[:2]
        if number == "127.0.0.1" and "//127.0.0.1:%d/tracestore-proxy-" % port in self._urls:
            self._is_agent = True
        elif not (number in _LOOPBACK and port in self._own_ports()):
            for host in [number] if number in _LOOPBACK else self._names.get(port) or [number]:
                self._reached.setdefault((host, port), False)
        # What a Python that only runs an agent's tests connects to is a part of that tool's call.
        if self._is_agent or any(name in sys.modules for name in _SDKS):
            for reached, is_noted in list(self._reached.items()):
                if not is_noted:
                    self._reached[reached] = True
                    self.note(reached=reached)

    def _own_ports(self):
        # type: () -> list[Any]
        self._servers = [held for held in self._servers if held() is not None and held().fileno() >= 0]
        return [held().getsockname()[1] for held in self._servers if isinstance(held().getsockname(), tuple)]


def _stay_out(invitation, reason):
    # type: (dict[str, Any], str) -> None
    if invitation.get("parent") is None:  # What a captured tool starts is part of its call.
        outsider = _Outsider(invitation["folder"], reason)
        outsider.note()
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(outsider.hear)


def _accept(text):
    # type: (str) -> None
    invitation = json.loads(text)
    if not os.path.exists(invitation["folder"]):
        return  # The run is over.
    if sys.version_info < _OLDEST:
        _stay_out(invitation, "it is Python %d.%d, and joining needs %d.%d" % (sys.version_info[:2] + _OLDEST))
        return
    try:
        lacking = " and ".join(_lacking(invitation["origins"]))
        if lacking:
            _stay_out(invitation, "it is another version of Python than tracestore's, and lacks " + lacking)
        else:
            _prepare(text, invitation)
    except Exception as error:
        _stay_out(invitation, "%s: %s" % (type(error).__name__, error))


def _run_the_hidden_one():
    # type: () -> None
    """Debian, coverage tools and users have a sitecustomize too."""
    sys.path[:] = [entry for entry in sys.path if entry != _HERE]
    del sys.modules["sitecustomize"]
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", _OWN)


if __name__ == "sitecustomize":
    _OWN = sys.modules[__name__]  # Python 2 empties a module that nothing holds.
    try:
        _run_the_hidden_one()
    finally:
        try:
            if os.environ.get("TRACESTORE_JOIN"):
                _accept(os.environ["TRACESTORE_JOIN"])
        except Exception:
            pass  # Not even a note can be left, as in an agent's own read-only sandbox.
