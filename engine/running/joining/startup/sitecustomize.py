"""Python runs this as it starts. It joins the process to the run that `tracestore record` or `replay` has begun.

Any Python that the command starts comes here, from 2.7 on, and its output may be a tool's result that goes to a model.
So this file keeps to old syntax and prints nothing. An agent with an environment of its own is lent our packages by
name, rather than having all of ours put on its path.
"""

# ruff: noqa: PTH100, PTH118, PTH120, PTH123, SIM105, UP031
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec  # noqa: F401
    from typing import Any  # noqa: F401

_HERE = os.path.dirname(os.path.abspath(__file__))
_OLDEST = (3, 11)
_NOTES = "unjoined.jsonl"


class _Lender:
    """An import finder that gives each package in `origins` from the file that is named there."""

    def __init__(self, origins):
        # type: (dict[str, str]) -> None
        self._origins = origins

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> ModuleSpec | None
        from importlib.util import spec_from_file_location

        return spec_from_file_location(name, self._origins[name]) if name in self._origins else None


def _join(origins):
    # type: (dict[str, str]) -> None
    """Join the run, or raise and leave nothing of ours for the program to import."""
    from importlib import import_module

    import_module("importlib.util")  # A lender cannot import it while it is being asked for it.
    finders, modules = list(sys.meta_path), set(sys.modules)
    ours = {name: origin for name, origin in origins.items() if name.startswith("tracestore")}
    sys.meta_path.insert(0, _Lender(ours))  # Always our own release, and the agent's own msgspec if it has one.
    sys.meta_path.append(_Lender(origins))
    try:
        import_module("tracestore.engine.running.joining.join").join()
    except Exception:
        sys.meta_path[:] = finders
        for name in set(sys.modules) - modules:
            if name.partition(".")[0] in origins:
                del sys.modules[name]
        raise


def _stay_out(invitation, reason):
    # type: (dict[str, Any], str) -> None
    """Leave a note for the supervisor, and another if this process ever makes a connection."""
    import json

    def note(connects):
        # type: (bool) -> None
        line = json.dumps({"python": sys.executable or "Python", "reason": reason, "connects": connects})
        with open(os.path.join(invitation["folder"], _NOTES), "a") as notes:
            notes.write(line + "\n")

    def watch(event, arguments):
        # type: (str, tuple[Any, ...]) -> None
        if event == "socket.connect" and not addresses and isinstance(arguments[1], tuple):
            addresses.append(arguments[1])
            try:
                note(True)
            except Exception:
                pass

    addresses = []  # type: list[Any]
    if invitation.get("parent") is None:  # What a captured tool starts is part of its call.
        note(False)
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(watch)


def _accept(text):
    # type: (str) -> None
    import json

    invitation = json.loads(text)
    if sys.version_info < _OLDEST:
        _stay_out(invitation, "it is Python %d.%d, and joining needs %d.%d" % (sys.version_info[:2] + _OLDEST))
        return
    try:
        _join(invitation["origins"])
    except ImportError:
        _stay_out(invitation, "it is another version of Python than tracestore's, and lacks msgspec or zstandard")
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
