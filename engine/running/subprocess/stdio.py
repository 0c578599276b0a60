"""Stand between a command and its standard input and output, and log what passes."""

import codecs
import contextlib
import fcntl
import os
import select
import signal
import stat
import struct
import sys
import termios
import threading
import time
from collections.abc import Callable, Iterator

from tracestore.engine.running.servers.messages import without_credentials
from tracestore.engine.running.subprocess.terminal import Terminal
from tracestore.events import Chunk, Stdio
from tracestore.limits import STDIO_BYTES_MAX
from tracestore.recording.chunks import Chunker
from tracestore.recording.journal import Journal

_READ_BYTES = 64 * 1024
# How long the processes of a stopped command get to put the screen back, when they are silent and at most.
_SETTLE_S, _SETTLE_S_MAX = 0.05, 1.0
_CAN_SEE_STOPS = hasattr(os, "waitid")  # On macOS it came with Python 3.13.


class _Transcript:
    """Logs one stream's text, redacted and up to a limit."""

    def __init__(self, journal: Journal, stream: str) -> None:
        self._journal, self._stream = journal, stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._chunker = Chunker("", journal.redactor)
        self._bytes = 0

    def add(self, data: bytes) -> None:
        kept, self._bytes = data[: max(STDIO_BYTES_MAX - self._bytes, 0)], self._bytes + len(data)
        if text := self._decoder.decode(kept, final=not data):
            if self._stream == "stdout":
                text = without_credentials(text)
            # Whole lines are logged at once, and only the last word waits to be scanned with what follows.
            cut = max(text.rfind("\n"), text.rfind(" ")) + 1
            for piece in filter(None, (text[:cut], text[cut:])):
                self._log(self._chunker.add(piece))

    def close(self) -> None:
        self.add(b"")
        self._log(self._chunker.flush())
        if self._bytes > STDIO_BYTES_MAX:
            self._journal.write(Stdio(stream=self._stream, truncated=True))

    def _log(self, chunks: list[Chunk]) -> None:
        for chunk in chunks:
            self._journal.write(Stdio(stream=self._stream, text=chunk.value, redacted=chunk.redacted and ["text"]))


class CommandOutput:
    """Shows and logs a command's output. It gets a terminal if we have one, to keep its colours and buffering."""

    def __init__(self, journal: Journal, *, is_shown: bool, hear_secrets: Callable[[], None]) -> None:
        self._hear_secrets = hear_secrets
        self._transcript = _Transcript(journal, "stdout")
        self._is_shown = is_shown
        self.reader: int | None
        self._terminal = terminal = Terminal(1) if is_shown and os.isatty(1) else None
        self.reader, self.writer = (terminal.reader, terminal.writer) if terminal else os.pipe()

    @contextlib.contextmanager
    def outliving_ctrl_z(self) -> Iterator[None]:
        """Keep Ctrl-Z from stopping us before the command has put the screen back. `follow` stops us then."""
        is_main = threading.current_thread() is threading.main_thread()
        if not (self._terminal and is_main and _CAN_SEE_STOPS and signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL):
            yield
            return
        signal.signal(signal.SIGTSTP, lambda number, frame: None)
        try:
            yield
        finally:
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)

    def follow(self) -> None:
        """Keep the two terminals alike, and stop if the command has. It is to be called many times a second."""
        self._hear_secrets()
        if self._terminal is None:
            return
        self._mirror()
        if _has_stopped():
            deadline = time.monotonic() + _SETTLE_S_MAX
            while self.reader is not None and time.monotonic() < deadline:
                if not select.select([self.reader], [], [], _SETTLE_S)[0]:
                    break
                self.pass_on()
            self._mirror()
            _suspend()

    def _mirror(self) -> None:
        if self._terminal and self.reader is not None:
            self._terminal.mirror()

    def pass_on(self) -> None:
        assert self.reader is not None
        try:
            data = os.read(self.reader, _READ_BYTES)
        except OSError:  # This is how a terminal ends.
            data = b""
        self._mirror()  # What was written may rely on modes that were set just before.
        try:
            if self._is_shown:
                _show(data)
        except OSError:  # Our own reader has gone, as under `| head`. Now the command will see the same.
            self._stop_reading()
        if data:
            self._hear_secrets()
            self._transcript.add(data)
        else:
            self._stop_reading()

    def close(self) -> None:
        self._mirror()
        self._stop_reading()
        self._transcript.close()

    def _stop_reading(self) -> None:
        if self.reader is not None:
            os.close(self.reader)
            self.reader = None


def _has_stopped() -> bool:
    """Whether a child that shares our job has been stopped."""
    try:
        return _CAN_SEE_STOPS and os.waitid(os.P_PGID, os.getpgrp(), os.WSTOPPED | os.WNOHANG) is not None
    except ChildProcessError:  # It has just ended.
        return False


def _suspend() -> None:
    """Stop as the command has, so that the user's shell takes the terminal back. `fg` wakes us both."""
    if threading.current_thread() is threading.main_thread():
        earlier = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, earlier)


def _show(data: bytes) -> None:
    if sys.stdout is not sys.__stdout__:  # A notebook, or a test.
        sys.stdout.write(data.decode(errors="replace"))
        return
    while data:
        data = data[os.write(1, data) :]


class Input:
    """Our standard input, or recorded input, for one or more runs of a command. Each run gets it from its start.

    A terminal and a file are handed over as they are. A pipe is read here, since what is left in one cannot be seen.
    """

    def __init__(self, recorded: bytes | None = None) -> None:
        self._data = bytearray(recorded or b"")
        self._file_start: int | None = None
        self._source: int | None = None
        self._pipe: tuple[int, int | None] | None = None
        self._fed = 0
        try:
            mode = os.fstat(0).st_mode
        except OSError:
            mode, recorded = 0, b""
        if recorded is None and stat.S_ISREG(mode):
            self._file_start = os.lseek(0, 0, os.SEEK_CUR)
        elif recorded is None and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
            self._source = 0
        # A replay that needs no input keeps the terminal, for `breakpoint()`.
        self._is_piped = self._source is not None or bool(recorded) or (recorded is not None and not os.isatty(0))

    def open(self) -> int | None:
        """What to give the command as its input. None is our own."""
        if self._file_start is not None:
            os.lseek(0, self._file_start, os.SEEK_SET)
        if not self._is_piped:
            return None
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        self._pipe, self._fed = (reader, writer), 0
        return reader

    def waits_for(self) -> tuple[list[int], list[int]]:
        """The descriptors that `pass_on` needs to be readable, and writable."""
        if self._pipe is None or (writer := self._pipe[1]) is None:
            return [], []
        return ([self._source], []) if self._fed == len(self._data) and self._source is not None else ([], [writer])

    def pass_on(self) -> None:
        assert self._pipe is not None and self._pipe[1] is not None
        if self._fed < len(self._data):
            with contextlib.suppress(BlockingIOError):
                self._fed += os.write(self._pipe[1], self._data[self._fed : self._fed + _READ_BYTES])
        elif self._source is None:
            os.close(self._pipe[1])
            self._pipe = (self._pipe[0], None)
        elif data := os.read(self._source, _READ_BYTES):
            self._data += data
        else:
            self._source = None

    def close(self, journal: Journal) -> None:
        """Log what the command consumed."""
        consumed = b""
        if self._file_start is not None:
            size = min(os.lseek(0, 0, os.SEEK_CUR) - self._file_start, STDIO_BYTES_MAX + 1)
            consumed = os.pread(0, max(size, 0), self._file_start)
        elif self._pipe is not None:
            [unread] = struct.unpack("i", fcntl.ioctl(self._pipe[0], termios.FIONREAD, bytes(4)))
            consumed = bytes(self._data[: self._fed - unread])
            for descriptor in filter(None, self._pipe):
                os.close(descriptor)
            self._pipe = None
        transcript = _Transcript(journal, "stdin")
        for start in range(0, len(consumed), _READ_BYTES):
            transcript.add(consumed[start : start + _READ_BYTES])
        transcript.close()
