"""A sandbox's first process. It puts the folder back, starts the command, watches its files, and saves them.

All that touches the sandbox's files is here, inside, so that no link or git setting that a run leaves can lead to
real ones. It is process 1, which nothing inside can kill, and all else ends with it.
"""

import contextlib
import os
import select
import shutil
import signal
import stat
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from tracestore.engine.running.channel import Carrying, answering
from tracestore.engine.running.late_secrets import KEEPERS_PIPE, listening
from tracestore.engine.running.sandbox.bubblewrap import HOST_DEVICES, ROOT_KEEPS
from tracestore.engine.running.sandbox.capabilities import make_read_only
from tracestore.engine.running.sandbox.connections import filter_this_thread
from tracestore.engine.running.session import INNER_FOLDER, attach
from tracestore.engine.running.session_log import SessionLog
from tracestore.engine.running.surroundings import FOLDER_SOCKET, HAS_CHANGES
from tracestore.engine.running.workspace.history import unpacked_histories
from tracestore.engine.running.workspace.restoration import Restorer
from tracestore.engine.running.workspace.service import Workspace
from tracestore.engine.support.listener import listen
from tracestore.values.redaction.placeholders import use_key

_REAP_S = 0.05
_THIS_THREADS_CHILDREN = 0x20000000  # __WNOTHREAD


class Keeper:
    """What the supervisor and the run's processes call, each by its public method. Paths travel as bytes."""

    def __init__(self) -> None:
        self._session = attach(INNER_FOLDER)
        use_key(self._session.setup.placeholder_key)  # Putting files back needs it, before anything is logged.
        self._store = Path(self._session.setup.store).resolve()
        self._lock, self._pipes = threading.Lock(), contextlib.ExitStack()

    def prepare(
        self, cwd: bytes, top: bytes, left_out: list[bytes], histories: bytes, files: str, keeps_files: bool
    ) -> Any:
        """Put the folder back, and start to watch it. Gives its description, and warnings."""
        self._cwd, recorded = Path(os.fsdecode(cwd)), unpacked_histories(histories)
        ours = [Path(os.fsdecode(path)) for path in left_out]
        self._restorer = Restorer(Path(os.fsdecode(top)), recorded, ours)
        if files == "recorded":
            self._restorer.as_recorded()
        self._restorer.put_back()
        if recorded and (recorded[0].changes or recorded[0].git_changes):
            self._session.claim(HAS_CHANGES)
        self._cwd.mkdir(parents=True, exist_ok=True)
        self._workspace = Workspace(self._cwd, self._session, ours, keeps_files=keeps_files)
        redactor = SessionLog.of(self._session).journal(self._session.top).redactor
        self._pipes.enter_context(listening(self._session, redactor, self._cwd, KEEPERS_PIPE))
        return self._workspace.described, self._restorer.warnings

    def listen(self) -> Carrying:
        return Carrying(None, [listen().detach()])

    def spawn(self, argv: list[bytes], environment: dict[bytes, bytes], is_apart: bool, *streams: int) -> Carrying:
        """Start the command. Gives a pipe for its exit status, and maybe where its connections are reported."""
        self._workspace.begin()
        outcome: SimpleQueue[list[int] | OSError] = SimpleQueue()
        self._is_apart = is_apart

        def start_and_wait() -> None:
            is_closed = self._session.setup.sandbox == "closed"
            notices = filter_this_thread() if is_closed else None
            given: Any = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
            try:
                self._process = subprocess.Popen(
                    argv, cwd=self._cwd, env=environment, start_new_session=is_apart, **given
                )
            except (OSError, ValueError) as error:
                outcome.put(error if isinstance(error, OSError) else OSError(0, str(error)))
                return
            reader, writer = os.pipe()
            outcome.put([reader] if notices is None else [reader, notices])
            with contextlib.suppress(OSError), os.fdopen(writer, "w") as status:
                status.write(str(self._process.wait()))

        threading.Thread(target=start_and_wait, daemon=True).start()
        if isinstance(descriptors := outcome.get(), OSError):
            raise descriptors
        return Carrying(None, descriptors)

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            (os.killpg if self._is_apart else os.kill)(self._process.pid, number)

    def notices(self) -> Carrying:
        return self._workspace.notices()

    def look(self, after_tool: bool) -> None:
        self._workspace.look(after_tool)

    def bring(self, start_clock: int, end_clock: int) -> None:
        with self._lock:
            self._restorer.bring(start_clock, end_clock)

    def finish(self) -> list[str]:
        """End every other process, and take a last look at the folder. Gives warnings."""
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        self._workspace.close()
        self._pipes.close()
        return self._restorer.warnings

    def keep(self, target: bytes, descriptor: int) -> None:
        """Copy the folder to a real one, which is open as `descriptor`, and may lie inside it as `target`."""
        top = self._workspace.top

        def left_out(folder: str, names: Sequence[str]) -> list[str]:
            paths = (Path(folder, name) for name in names)
            return [path.name for path in paths if path in (self._store, Path(os.fsdecode(target))) or _is_odd(path)]

        if top.is_dir() and not top.is_symlink():
            try:
                shutil.copytree(top, f"/proc/self/fd/{descriptor}/", True, left_out, dirs_exist_ok=True)
            except shutil.Error as error:
                raise OSError(0, error.args[0][0][2]) from None


def _is_odd(path: Path) -> bool:
    """A socket or a pipe, or the `.git` of a linked worktree, through which the copy would change the real one."""
    mode = path.lstat().st_mode
    if path.name == ".git" and stat.S_ISREG(mode):
        return path.read_bytes().startswith(b"gitdir: /")
    return stat.S_IFMT(mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def main() -> None:
    if os.getpid() != 1:
        sys.exit("this is only for a sandbox")
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    if os.geteuid() == 0 and "closed" in sys.argv:
        make_read_only(HOST_DEVICES, sum(1 << number for number in ROOT_KEEPS.values()))
    keeper = Keeper()
    handlers = {name: getattr(keeper, name) for name in vars(Keeper) if not name.startswith("_")}
    with answering(INNER_FOLDER / FOLDER_SOCKET, handlers):
        print("ready", flush=True)
        # The supervisor holds the other end, so this also ends a sandbox whose supervisor was killed.
        while not select.select([sys.stdin], [], [], _REAP_S)[0]:
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG | _THIS_THREADS_CHILDREN)[0]:  # Orphans come to the main thread.
                    pass
        os._exit(0)


if __name__ == "__main__":
    main()
