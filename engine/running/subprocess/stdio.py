"""Stand between a command and its standard input and output, and log what passes."""

import codecs
import contextlib
import io
import math
import os
import select
import signal
import stat
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import IO

from tracestore.engine.running.servers.messages import without_credentials
from tracestore.engine.running.subprocess.piped_input import Feed, Source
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

    def close(self, size: int = 0) -> None:
        """`size` is that of the stream, if not all of it was added."""
        self.add(b"")
        self._log(self._chunker.flush())
        if max(self._bytes, size) > STDIO_BYTES_MAX:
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
        try:
            data = data[os.write(1, data) :]
        except BlockingIOError:  # Node makes its standard error non-blocking, and under `2>&1` that is our output too.
            select.select([], [1], [])


class Input:
    """Our standard input, or recorded input, for one or more runs of a command. Each run gets it from its start.

    A terminal and a file are handed over as they are. A pipe is relayed, since what was read from it cannot be seen.
    """

    def __init__(self, recorded: bytes | None = None, *, is_repeated: bool = False) -> None:
        """If it `is_repeated`, all that is read from a pipe is kept, in a file once it is more than the log takes."""
        self._kept: IO[bytes] = io.BytesIO(recorded or b"")
        self._kept_bytes_max = math.inf if is_repeated else STDIO_BYTES_MAX
        self._file_start: int | None = None
        self._source: Source | None = None
        self._feed: Feed | None = None
        self._failure: OSError | None = None
        try:
            mode = os.fstat(0).st_mode
        except OSError:
            mode, recorded = 0, b""
        if recorded is None and stat.S_ISREG(mode):
            self._file_start = os.lseek(0, 0, os.SEEK_CUR)
        elif recorded is None and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
            self._source = Source(0)
            if is_repeated:
                self._kept = tempfile.SpooledTemporaryFile(STDIO_BYTES_MAX)  # noqa: SIM115
                weakref.finalize(self, self._kept.close)
        # A replay that needs no input keeps the terminal, for `breakpoint()`.
        self._is_piped = self._source is not None or bool(recorded) or (recorded is not None and not os.isatty(0))

    def open(self) -> int | None:
        """What to give the command as its input. None is our own."""
        if self._failure is not None:
            raise OSError(self._failure.errno, f"its input could not be kept for a repeat: {self._failure.strerror}")
        if self._file_start is not None:
            os.lseek(0, self._file_start, os.SEEK_SET)
        if not self._is_piped:
            return None
        self._feed = Feed(self._kept, self._source, self._kept_bytes_max)
        return self._feed.reader

    def close(self, journal: Journal) -> None:
        """Log what the command consumed."""
        transcript, size = _Transcript(journal, "stdin"), 0
        if (start := self._file_start) is not None:
            size = os.lseek(0, 0, os.SEEK_CUR) - start
        elif self._feed is not None:
            self._feed.close()
            size, self._failure, self._feed = self._feed.consumed, self._feed.failure, None
            self._kept.seek(0)
        for offset in range(0, min(size, STDIO_BYTES_MAX), _READ_BYTES):
            count = min(size - offset, _READ_BYTES)
            transcript.add(self._kept.read(count) if start is None else os.pread(0, count, start + offset))
        transcript.close(size)
