"""The invitation: what a process finds in its environment to tell it which run it is part of."""

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tracestore.capture import awaited_modules
from tracestore.engine.running.servers import SERVER_MODULES
from tracestore.engine.running.session import RunSlot, Session
from tracestore.events.vocabulary import Lane, Strand
from tracestore.recording.scope import JOIN_VARIABLE

# MCP clients start servers with only PATH and a few more variables. Nothing can ever be found under this entry.
# A search must fail there with "no such file", since Python raises any other error that it meets on the way.
_PATH_ENTRY = "/dev/fd/tracestore"
_LENT = ("tracestore", "tracestore.engine", "msgspec", "zstandard")


class Invitation(msgspec.Struct, frozen=True):
    """The value of `TRACESTORE_JOIN`: where the session is, and where in its run the process belongs."""

    folder: str
    """The session's folder, as the invited process sees it."""
    origins: dict[str, str] = {}
    """The file of each package that is lent to a Python which lacks it."""
    startup: str | None = None
    """The folder of our `sitecustomize`. A Python joins only if its PYTHONPATH has it."""

    awaited: dict[str, tuple[str, ...]] = {}
    """A Python puts off joining until it acts, imports one of these modules, or uses a class that is listed for one.
    With none, it joins as it starts."""

    is_guard: bool = False
    """The folder is a `guard.ProcessGuard`'s, and the process is to refuse its tools."""

    # A child that a joined Python starts is told its place in the run.
    slot: RunSlot | None = None
    parent: str | None = None
    lane: Lane = ()
    strand: Strand = ()

    @classmethod
    def to(cls, folder: Path, *, is_guard: bool = False) -> "Invitation":
        origins = {name: str(import_module(name).__file__) for name in _LENT}
        return cls(str(folder), origins, str(Path(__file__).with_name("startup")), is_guard=is_guard)

    def to_text(self) -> str:
        return msgspec.json.encode(self).decode()

    def variables(self, python_path: str | None) -> dict[str, str]:
        """The variables by which a Python finds it."""
        return {JOIN_VARIABLE: self.to_text(), "PYTHONPATH": os.pathsep.join(filter(None, [self.startup, python_path]))}


def invited(session: Session, environment: Mapping[str, str]) -> dict[str, str]:
    """`environment`, changed so that every Python process that has it joins the run."""
    setup = session.setup
    # Nothing tells that a program is about to read the clock, or one of its files.
    is_urgent = setup.reads_from or setup.capture.clock or setup.capture.random or setup.capture.uuid
    awaited = {} if is_urgent else awaited_modules() | dict.fromkeys(SERVER_MODULES, ())
    invitation = replace(Invitation.to(session.inner_folder), awaited=awaited)
    return {
        **environment,
        **invitation.variables(environment.get("PYTHONPATH")),
        "PATH": os.pathsep.join([uninvited(environment)["PATH"], f"{_PATH_ENTRY}{session.inner_folder}"]),
    }


def uninvited(environment: Mapping[str, str]) -> dict[str, str]:
    """`environment` without an invitation."""
    entries = environment.get("PATH", os.defpath).split(os.pathsep)
    return {
        **{name: value for name, value in environment.items() if name != JOIN_VARIABLE},
        "PATH": os.pathsep.join(entry for entry in entries if not entry.startswith(_PATH_ENTRY)),
    }


def invitation_in(environment: Mapping[str, str]) -> Invitation | None:
    if environment.get(JOIN_VARIABLE):
        return msgspec.json.decode(environment[JOIN_VARIABLE], type=Invitation)
    entries = [entry for entry in environment.get("PATH", "").split(os.pathsep) if entry.startswith(_PATH_ENTRY)]
    return Invitation(entries[-1].removeprefix(_PATH_ENTRY)) if entries else None
