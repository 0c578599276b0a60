"""Which of the user's files a Python process reads, and what each held: its prompts, templates, data and modules.

A file is noted by name, with a digest of its content. The name is its path, from the agent's folder if it is in there.
A folder that is listed is noted likewise, by a name that ends in / and a digest of its entries' names.
"""

import contextlib
import hashlib
import json
import os
import re
import stat
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

import tracestore
from tracestore.capture.audit import callers, is_called_from, on
from tracestore.capture.effects import database_file
from tracestore.engine.running.session import Session
from tracestore.values.redaction.user_key import key_folder

ABSENT = ""
"""The digest of a file that does not exist."""
DATABASE = "sqlite"
"""What the digest of a database begins with."""

Note = Callable[[str, str | None], None]
"""Is told a file's name and digest. With None for a digest, the agent writes the file, so it is no input."""

_NOTES = "reads.jsonl"
_HASHED_BYTES_MAX = 16 << 20
_CLOCK_LAG_NS = 10_000_000  # The kernel dates files by a clock that ticks a hundred times a second, or more.
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_SEARCHERS = ("zipimport", "importlib.metadata", "importlib_metadata")  # They try each entry of the path as a ZIP.
_FINDERS = ("importlib", "_frozen_importlib", "pkg_resources.")
_UNLISTED = (".", "__pycache__")  # The store is among these, and what editors and Python leave.
_SYSTEM = ("/dev", "/proc", "/sys", "/usr/lib", "/usr/share", "/etc/ssl")
_NOT_THE_USERS = re.compile(r"/(?:(?:site|dist)-packages|node_modules|__pycache__|\.git|\.cache|\.\w+_cache)/")


def digest_of(path: str) -> str | None:
    """What tells whether a file has changed, or None for a pipe or the like. A path that ends in / is a listing's."""
    try:
        if path.endswith("/"):
            names = sorted(name for name in os.listdir(path) if not name.startswith(_UNLISTED))  # noqa: PTH208
            return hashlib.sha256(os.fsencode("/".join(names))).hexdigest()[:16]
        if not stat.S_ISREG((status := os.stat(path)).st_mode):  # noqa: PTH116
            return None
        if status.st_size > _HASHED_BYTES_MAX:
            return f"{status.st_size} {status.st_mtime_ns}"
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16]
    except (OSError, ValueError):
        return ABSENT


def database_digest(path: str) -> str:
    """A mark of a SQLite database's state. It is not read, since closing a file drops the process's locks on it."""
    digest = DATABASE
    for part in (path, f"{os.path.realpath(path)}-wal"):
        with contextlib.suppress(OSError):
            if (status := os.stat(part)).st_size:  # noqa: PTH116  # A reader makes an empty journal too.
                digest += f" {status.st_size} {status.st_mtime_ns}"
    return digest


def is_setting_up() -> bool:
    """Whether the caller is a command's supervisor, which looks at files before the agent does."""
    return is_called_from("tracestore.engine.running.subprocess")


def _is_listed_by_the_agent() -> bool:
    """False for a search for modules or packages, and for a listing of our own."""
    for module in callers():
        if module.startswith(_FINDERS):
            return False
        if module != f"{__name__}." and module.partition(".")[0] not in sys.stdlib_module_names:
            return not module.startswith("tracestore.")
    return False


class FileReads:
    """Notes what this process opens, apart from libraries, the system's files and our own."""

    def __init__(self, folder: str, ours: list[str], note: Note) -> None:
        """`folder` is the agent's. `ours` are the folders of the store and the session."""
        self._folder, self._note = os.path.join(folder, ""), note  # noqa: PTH118
        packages = (*tracestore.__path__, str(Path(__file__).parents[2]), sysconfig.get_path("stdlib"))
        with contextlib.suppress(RuntimeError):  # There is no home.
            ours = [*ours, str(key_folder())]
        self._foreign = tuple(f"{path}/" for path in (*ours, *packages, *_SYSTEM))
        self._foreign_inside = tuple(path for path in self._foreign if not self._folder.startswith(path))
        self._digests: dict[str, tuple[tuple[int, int], str | None]] = {}
        self._hashing = threading.local()
        self.begin()

    def listen(self) -> None:
        on("open")(self._opening)
        on("sqlite3.connect")(self._connecting)
        on("os.listdir", "os.scandir")(self._listing)
        on("os.mkdir")(lambda path, *rest: self._writing(path))
        on("os.rename")(lambda source, path, *folders: self._writing(path))
        on("os.remove")(lambda path, folder: self._writing(path))

    def begin(self) -> None:
        """From now on, a file that changes is taken for the work of the agent, or of a program that it starts."""
        self._since_ns = time.time_ns() - _CLOCK_LAG_NS

    def name_of(self, path: str) -> str | None:
        """The name of a file of the user's, or None for any other."""
        name = path.removeprefix(self._folder)
        is_foreign = path.startswith(self._foreign if name == path else self._foreign_inside)
        return None if is_foreign or _NOT_THE_USERS.search(f"/{name}") else name or "./"

    def reading(self, path: str, *, may_be_absent: bool = False) -> None:
        if (name := self.name_of(path)) is None or is_setting_up():
            return
        try:
            status = os.stat(path)  # noqa: PTH116
        except OSError:
            if may_be_absent and not is_called_from(*_SEARCHERS):
                self._note(name, ABSENT)
            return
        if self._since_ns < status.st_ctime_ns <= time.time_ns():
            return
        version = (status.st_ctime_ns, status.st_size)
        if (known := self._digests.get(name)) is None or known[0] != version:
            self._hashing.now = True
            try:
                known = self._digests[name] = (version, digest_of(path))
            finally:
                self._hashing.now = False
        if known[1]:
            self._note(name, known[1])

    def _opening(self, given: Any, mode: str | None, flags: int) -> None:
        if flags & _WRITING:
            self._writing(given)
        if flags & _WRITING or getattr(self._hashing, "now", False):
            return
        with contextlib.suppress(OSError, TypeError, ValueError):  # The call itself is about to say what is wrong.
            path = os.path.abspath(os.fsdecode(given))  # noqa: PTH100
            if path.endswith(".pyc"):  # A module's source is not opened when its bytecode is up to date.
                self.reading(source_from_cache(path))
            else:  # With no mode it is `os.open`, whose path may be from a folder that the event does not name.
                self.reading(path, may_be_absent=mode is not None)

    def _connecting(self, database: Any) -> None:
        """Whether the agent writes to it shows only afterwards, in its digest."""
        with contextlib.suppress(OSError, ValueError):
            path = (found := database_file(database)) and os.path.abspath(found[0])  # noqa: PTH100
            if path and (name := self.name_of(path)):
                self._note(name, database_digest(path))
                if not os.path.exists(path):  # noqa: PTH110
                    self._writing(path)

    def _listing(self, given: Any) -> None:
        if not getattr(self._hashing, "now", False) and _is_listed_by_the_agent():
            with contextlib.suppress(OSError, TypeError, ValueError):
                self.reading(os.path.join(os.path.abspath(os.fsdecode(given or ".")), ""), may_be_absent=True)  # noqa: PTH100, PTH118

    def _writing(self, given: Any) -> None:
        with contextlib.suppress(OSError, TypeError, ValueError):
            path = os.path.abspath(os.fsdecode(given))  # noqa: PTH100
            folder, _, entry = path.rpartition("/")
            if name := self.name_of(path):
                self._note(name, None)
                if not entry.startswith(_UNLISTED) and (name := self.name_of(f"{folder}/")):
                    self._note(name, None)


def note_reads_in(session: Session, folder: str) -> None:
    """Leave a note in the session for each file that this process of a command opens."""
    notes, said = session.folder / _NOTES, set()

    def note(name: str, digest: str | None) -> None:
        if (name, digest) not in said:
            said.add((name, digest))
            with contextlib.suppress(OSError), notes.open("a") as file:
                file.write(json.dumps([name, digest]) + "\n")

    FileReads(folder, [session.setup.store, str(session.folder)], note).listen()


def reads_noted_in(session: Session) -> Iterator[tuple[str, str | None]]:
    if not (path := session.folder / _NOTES).is_file():
        return
    with contextlib.suppress(OSError), path.open("rb") as notes:
        for line in notes:
            with contextlib.suppress(ValueError):  # A process may have been killed as it wrote.
                name, digest = json.loads(line)
                yield name, digest
