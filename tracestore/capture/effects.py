"""What a recorded command does outside its captured calls, and so would do again: start programs, and write files."""

import errno
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from tracestore.capture import connections, outer_calls
from tracestore.capture.audit import is_called_from, is_our_doing, on
from tracestore.capture.programs import (
    IGNORES_PYTHONPATH,
    PYTHON,
    acting_programs,
    ignores_environment,
    is_python,
    other_language,
    sending_commands,
)
from tracestore.events import Effect, Gap
from tracestore.recording.scope import JOIN_VARIABLE, Scope, current
from tracestore.values import printable

EFFECTS_MAX = 20
"""The most that are logged of each kind. One is enough to show that a run needs a sandbox."""

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
PROBES = ("platform", "ctypes.util", "uuid")
# An MCP server and Claude Code act when a tool is called, and those calls are in the log.
_CLAUDE_SDK = "claude_agent_sdk._internal.transport"
AGENT_PARTS = ("mcp.client.stdio", _CLAUDE_SDK)
UNSEEN_PROGRAM = "program"
STARTED_CLAUDE, STARTED_ANOTHER_LANGUAGE = "started Claude Code", "started another language"
"""Flags by which a command's supervisor knows to expect calls at its proxy."""
_PROXY_PATH = "/tracestore-proxy-"
_MCP_URL = re.compile(r"//127\.0\.0\.1:\d+/[0-9a-f]{24}/mcp")
_URL = re.compile(r"https?://\S+")
_HIDES_A_PYTHON = re.compile(rf"\benv +-i? .*\bpython|\b{PYTHON.pattern} +{IGNORES_PYTHONPATH.pattern}")
_UNSEEN_PYTHON = (
    "the agent started a Python that ignores its environment, so real tools may have run there. "
    "Start it without -I, -E, -S or env -i, or from a function marked @tracestore.tool"
)
# Bytecode, and what test runners and linters keep for themselves. pytest makes its folder under another name first.
_CACHE = re.compile(
    r"\.pyc(?:\.\d+)?$|/(?:__pycache__|\.(?:pytest|mypy|ruff)_cache|pytest-cache-files-\w+|\.hypothesis)(?:/|$)"
    r"|/(?:\.cache|Library/Caches)/(?:pip|uv|black|pylint|pre-commit|matplotlib)/"
)
_SYSTEM_FOLDERS = ("/dev", "/proc")


def hook() -> None:
    _Writes().hook()
    on("subprocess.Popen")(lambda program, argv, cwd, environment: _starting(program, argv, environment))
    on("os.exec", "os.posix_spawn")(_starting)
    on("os.spawn")(lambda mode, *rest: _starting(*rest))
    on("os.system")(lambda command: _starting("sh", ("sh", "-c", command), None))


def _recording() -> Scope | None:
    """The scope here, if a replay would run this code again and a driver can use the fact."""
    here = current()
    if here is None or here.run.surroundings is None or here.run.is_replay or outer_calls.is_served(here):
        return None
    return here


def _log(here: Scope, kind: str, target: str) -> None:
    run = here.run
    is_new = not run.has(f"{run.id} {kind} slot {EFFECTS_MAX - 1}") and run.claim(f"{run.id} {kind} of {target}")
    if is_new and any(run.claim(f"{run.id} {kind} slot {number}") for number in range(EFFECTS_MAX)):
        here.log(Effect(kind=kind, target=printable(target)))


def _starting(program: Any, argv: Any, environment: Any) -> None:
    """Log that a program is being started. Its arguments are left out, since they often hold secrets."""
    if (here := current()) is None or not (here.run.capture or here.run.surroundings or here.run.meter):
        return
    if is_our_doing():
        return
    outer_calls.pass_on(here)
    environment = os.environ if environment is None else environment
    if is_called_from(_CLAUDE_SDK):
        _starting_claude(here, environment)
    if is_called_from(*PROBES, *AGENT_PARTS):
        return
    words = [os.fsdecode(word) for word in ([argv] if isinstance(argv, str | bytes) else argv)]
    name = str(program) if isinstance(program, int) else os.fsdecode(program or words[0])
    if _will_join(name, words[1:], environment):
        return
    is_recorded, is_mocked = _recording() is not None, here.run.meter is not None and here.parent is None
    command = [name, *words[1:]]
    if is_recorded:
        _log(here, "process", name)
    if is_mocked and not here.run.is_replay:
        # A program that is given the scenario's MCP server is the agent itself, and its calls are witnessed there.
        if is_recorded and not _is_sealed(here) and not any(map(_MCP_URL.search, sys.orig_argv)):
            for one in acting_programs(command):
                _log_gap(here, unmocked_gap([one]))
    elif not _is_sealed(here):
        for one, its_words in sending_commands(command):
            if not _is_aimed_inside(here, " ".join(its_words)):
                _admit_sender(here, one)
        if is_recorded and other_language(command, Path(), None):
            here.run.claim(STARTED_ANOTHER_LANGUAGE)
    if is_mocked and (is_python(name) or _HIDES_A_PYTHON.search(" ".join(words))):
        _log_gap(here, Gap(kind="process", detail=_UNSEEN_PYTHON, hides=["model_calls", "tool_calls"]))


def unmocked_gap(programs: Sequence[str]) -> Gap:
    detail = f"the agent started {', '.join(programs)}, which may have done a tool's work unseen"
    advice = "Start it from a function marked @tracestore.tool, and list that tool in the scenario"
    return Gap(kind="process", detail=printable(f"{detail}. {advice}"), hides=["tool_calls"])


def _log_gap(here: Scope, gap: Gap) -> None:
    if here.run.claim(f"{here.run.id} {gap.detail}"):
        here.log(gap)


def _starting_claude(here: Scope, environment: Mapping[Any, Any]) -> None:
    """Claude Code's model calls, and so its built-in tools, are seen only if they come through a command's proxy."""
    if here.run.meter is not None or outer_calls.is_served(here):
        return
    if any(_PROXY_PATH in str(value) for value in environment.values()):
        here.run.claim(STARTED_CLAUDE)
    else:
        detail = "claude-agent-sdk started Claude Code, which was not pointed at the proxy of `record`"
        _log_gap(here, Gap(kind=UNSEEN_PROGRAM, detail=detail, hides=["model_calls", "tool_calls"]))


def _is_sealed(here: Scope) -> bool:
    """Whether a sandbox lets no program out."""
    surroundings = here.run.surroundings
    if surroundings is None or not surroundings.is_cut_off:
        return False
    return not (surroundings.reach and surroundings.reach.hosts)


def _admit_sender(here: Scope, program: str) -> None:
    """Judge a program as a connection is judged. Its host is not known, so naming any host lets it run."""
    reach = connections.reach_of(here.run)
    if reach is not None and not outer_calls.may_connect(here):
        target = printable(f"the server of {program}")
        if not reach.hosts:
            _log(here, "refused", target)
            raise PermissionError(errno.EPERM, f"tracestore refused to start {program}, which nothing captures")
        if not (here.run.surroundings and here.run.surroundings.is_cut_off):  # A sandbox lists the real addresses.
            _log(here, "let_through", target)
    if not (here.run.is_replay or outer_calls.is_served(here)):
        detail = printable(f"{program} was started outside every captured call, and what it sent was not captured")
        _log_gap(here, Gap(kind="connection", detail=detail, hides=["tool_calls"]))


def _is_aimed_inside(here: Scope, text: str) -> bool:
    """Whether a command names only the run's own servers, such as our proxy."""
    try:
        urls = [urlsplit(url) for url in _URL.findall(text)]
        addresses = [connections.Address.of_url(url.scheme, url.hostname or "", url.port) for url in urls]
    except ValueError:
        return False
    return all(connections.is_own(here.run, one) for one in addresses) if addresses else "_BASE_URL" in text


def _will_join(program: str, arguments: Sequence[str], environment: Mapping[Any, Any]) -> bool:
    return is_python(program) and _is_invited(environment) and not ignores_environment(arguments)


class _Invited(msgspec.Struct):
    """The part of an invitation that says how a Python comes to read it."""

    startup: str


def _is_invited(environment: Mapping[Any, Any]) -> bool:
    """Whether the environment has an invitation, and the folder on its PYTHONPATH from which a Python accepts it."""
    try:
        invitation = msgspec.json.decode(environment.get(JOIN_VARIABLE, ""), type=_Invited)
    except (TypeError, ValueError, msgspec.DecodeError):
        return False
    return invitation.startup in str(environment.get("PYTHONPATH"))


def database_file(database: Any) -> tuple[str, bool] | None:
    """The file that `sqlite3.connect` opens for this argument, if any, and whether it is only for reading."""
    if not isinstance(database, str | bytes | os.PathLike):
        return None
    name, query = os.fsdecode(database), ""
    if name.startswith("file:"):
        name, _, query = unquote(name.removeprefix("file:")).partition("?")
        name = re.sub(r"^//[^/]*", "", name)
    options = query.split("&")
    return None if name in ("", ":memory:") or "mode=memory" in options else (name, "mode=ro" in options)


class _Writes:
    """Logs the paths that the program writes to, apart from caches and temporary files."""

    def __init__(self) -> None:
        try:
            self._start = Path.cwd()
        except OSError:
            self._start = Path(os.sep)

    def hook(self) -> None:
        on("open")(self._opening)
        on("os.remove", "os.rmdir")(self._changing)
        on("os.truncate")(lambda path, length: self._changing(path))
        on("os.rename")(self._renaming)
        on("os.link", "os.symlink")(lambda source, path, *folders: self._changing(path, folders[-1]))
        on("sqlite3.connect")(self._opening_database)

    def _opening(self, path: Any, mode: Any, flags: int) -> None:
        if flags & _WRITING:
            self._changing(path)

    def _renaming(self, source: Any, path: Any, source_folder: int, folder: int) -> None:
        self._changing(source, source_folder)
        self._changing(path, folder)

    def _opening_database(self, database: Any) -> None:
        if (found := database_file(database)) and not found[1]:
            self._changing(found[0])

    def _changing(self, given: Any, folder: int | None = None) -> None:
        """Log a write. A relative path is in the folder with this descriptor, or else in the working directory."""
        if isinstance(given, int) or (here := _recording()) is None or is_our_doing():
            return
        try:
            base = f"/proc/self/fd/{folder}" if folder is not None and folder >= 0 else ""
            named = Path(base, os.fsdecode(given)).absolute()
            path = Path(os.path.realpath(named))
        except (OSError, TypeError, ValueError):  # The call itself is about to say what is wrong.
            return
        is_device = not base and any(map(named.is_relative_to, _SYSTEM_FOLDERS))
        if not (is_device or _CACHE.search(path.as_posix()) or self._is_temporary(path)):
            _log(here, "write", str(path))

    def _is_temporary(self, path: Path) -> bool:
        # Not `tempfile.gettempdir`, which writes a file while it holds a lock, and so would wait for itself here.
        named = next(filter(None, map(os.environ.get, ("TMPDIR", "TEMP", "TMP"))), "/tmp")
        temporary = Path(os.path.realpath(named))
        # A project that is itself under the temporary folder is as real as any other.
        return path.is_relative_to(temporary) and not path.is_relative_to(self._start)
