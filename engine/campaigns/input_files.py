"""The files that a worker's agents have read. Each run logs them, so that resuming can tell whether one has changed."""

import contextlib
import os
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path
from typing import ClassVar

from tracestore.capture.audit import on
from tracestore.engine.running.joining.file_reads import (
    ABSENT,
    DATABASE,
    FileReads,
    database_digest,
    digest_of,
    is_setting_up,
    reads_noted_in,
)
from tracestore.engine.running.session import Session
from tracestore.engine.running.workspace.notices import Notices
from tracestore.traces import Trace
from tracestore.values import printable

_REPEATED_MAX = 32
_FOLDERS_MAX = 2000


class InputFiles:
    """What this process has read, and what the programs that it starts have read in the agent's folder."""

    watched: ClassVar["InputFiles | None"] = None
    """This process's, if it is a worker. There is only ever one, since an audit hook cannot be removed."""

    @classmethod
    def watch(cls, folder: str, store: Path, sources: Collection[str]) -> None:
        cls.watched = cls.watched or cls(folder, store, sources)

    def __init__(self, folder: str, store: Path, sources: Collection[str]) -> None:
        """`sources` are the names of the files that the campaign's own digest covers."""
        self._folder, self._sources = folder, frozenset(sources)
        self._read: dict[str, str] = {}
        self._written: set[str] = set()
        self._repeated = 0
        self._logged_once: set[tuple[str, str | None]] = set()
        self._notices: Notices | None = None
        self._has_started = False
        self._reads = FileReads(folder, [str(store)], self._note)
        self._reads.listen()
        on("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork")(self._starting)

    def _note(self, name: str, digest: str | None) -> None:
        if digest is None:
            self._written.add(name)
        elif name not in self._sources and not self._read.get(name, "").startswith(DATABASE):
            self._read[name] = digest  # A database keeps its first digest, by which a write to it is known.

    def of_command(self, session: Session, words: Iterable[str]) -> dict[str, str | None] | None:
        """What to log with a command's run. A file among its `words` counts too, wherever it is."""
        for name, digest in reads_noted_in(session):
            self._note(name, digest)
        for word in words:
            self._reads.reading(os.path.normpath(Path(self._folder, word)))
        return self.of_run()

    def of_run(self) -> dict[str, str | None] | None:
        """What to log with the run that is ending.

        An agent may read its prompt once for many runs, so the first few files are logged with each. Others are, once.
        """
        for path in sorted((self._notices and self._notices.take()) or ()):
            self._reads.reading(path)
        self._reads.begin()
        if not (read := self._read.copy()):
            return None
        databases = ((name, digest) for name, digest in read.items() if digest.startswith(DATABASE))
        self._written.update(name for name, digest in databases if _has_changed(self._folder, name, digest))
        for name, digest in list(read.items())[self._repeated :]:
            if digest != ABSENT and name not in self._written and not Path(self._folder, name).exists():
                del read[name]  # It was a temporary file.
        self._read = dict(islice(read.items(), _REPEATED_MAX))
        self._repeated = len(self._read)
        found = [(printable(name), None if name in self._written else digest) for name, digest in read.items()]
        rest = [one for one in found[_REPEATED_MAX:] if one not in self._logged_once]
        self._logged_once.update(rest)
        return dict(found[:_REPEATED_MAX] + rest)

    def _starting(self, *arguments: object) -> None:
        if not self._has_started:
            self._has_started = True  # At once, since looking for the C library starts a program too.
            self._notices = Notices(of_reads=True)
            for folder in islice(self._folders(), _FOLDERS_MAX):
                self._notices.watch(folder)
        if self._notices and is_setting_up():
            self._notices.take()  # What we have read to set the command up is not the agent's.

    def _folders(self) -> Iterable[str]:
        folders = [self._folder]
        for folder in folders:
            yield folder
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                inner = (entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
                folders += (path for path in inner if self._reads.name_of(f"{path}/"))


def changed_file(traces: Iterable[Trace], folder: str) -> str | None:
    """The name of a file that is not as one of these runs read it, if there is one that none of them wrote."""
    logged = {item for trace in traces if trace.end for item in (trace.end.files_read or {}).items()}
    written = {name for name, digest in logged if digest is None}
    inputs = sorted((name, digest) for name, digest in logged if digest is not None and name not in written)
    return next((name for name, digest in inputs if _has_changed(folder, name, digest)), None)


def _has_changed(folder: str, name: str, digest: str) -> bool:
    path = os.path.join(folder, name)  # noqa: PTH118
    return (database_digest(path) if digest.startswith(DATABASE) else digest_of(path)) != digest
