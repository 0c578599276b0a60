"""Feed a command from our own piped input, and take from that only what the command has read."""

import contextlib
import fcntl
import os
import select
import socket
import stat
import struct
import sys
import termios
import threading
from typing import IO

_PIECE_BYTES = 64 * 1024
# Nothing announces that a pipe has been emptied, so we look, and ever less often.
_LOOK_S_MIN, _LOOK_S_MAX = 0.00005, 0.01
_SPLICE_F_NONBLOCK = 2


class Source:
    """A pipe or a socket, whose bytes can be seen without being taken."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.ahead = b""
        """What had to be taken in order to be seen, on a system that cannot look into a pipe."""
        self._is_socket = stat.S_ISSOCK(os.fstat(descriptor).st_mode)

    def peek(self) -> bytes:
        """The next bytes, or none at the end. Call it once the descriptor is readable."""
        if self._is_socket:
            with socket.socket(fileno=os.dup(self.descriptor)) as connection:
                return connection.recv(_PIECE_BYTES, socket.MSG_PEEK)
        if sys.platform == "linux" and not self.ahead and (copy := _tee(self.descriptor)) is not None:
            return copy
        self.ahead = self.ahead or os.read(self.descriptor, _PIECE_BYTES)
        return self.ahead

    def take(self, size: int) -> None:
        if self.ahead:
            self.ahead = self.ahead[size:]
        elif size and select.select([self.descriptor], [], [], 0)[0]:  # Another reader may have been quicker.
            os.read(self.descriptor, size)


def _tee(pipe: int) -> bytes | None:
    """A copy of what is next in a pipe, or None if the system will not make one."""
    try:
        import ctypes
    except ImportError:
        return None
    reader, writer = os.pipe()
    try:
        size = ctypes.pythonapi.tee(pipe, writer, ctypes.c_size_t(_PIECE_BYTES), _SPLICE_F_NONBLOCK)
        return None if size < 0 else os.read(reader, size) if size else b""
    finally:
        os.close(reader)
        os.close(writer)


class Feed:
    """The pipe that one run of a command reads: first what is `kept` from before, and then the source's bytes."""

    def __init__(self, kept: IO[bytes], source: Source | None, kept_bytes_max: float) -> None:
        """What is taken from the source is added to `kept`, until that has `kept_bytes_max`."""
        self._kept, self._source, self._kept_bytes_max = kept, source, kept_bytes_max
        self.consumed = 0
        self.failure: OSError | None = None
        """Why `kept` lacks something."""
        self.reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        self._stopped, self._stop = os.pipe()
        self._thread = threading.Thread(target=self._feed, daemon=True)
        self._thread.start()

    def close(self) -> None:
        os.write(self._stop, b"!")  # Closing it would not do, since a fork of this process may hold it too.
        self._thread.join()
        for descriptor in (self.reader, self._stopped, self._stop):
            os.close(descriptor)

    def _feed(self) -> None:
        try:
            self._kept.seek(0)
            while piece := self._kept.read(_PIECE_BYTES):
                if self._offer(piece) < len(piece):
                    return
            if self._source is not None:
                with contextlib.suppress(OSError):  # As when a socket is reset, which ends the input.
                    self._feed_from(self._source)
        finally:
            os.close(self._writer)

    def _feed_from(self, source: Source) -> None:
        while source.ahead or self._stopped not in select.select([source.descriptor, self._stopped], [], [])[0]:
            if not (piece := source.peek()):
                return
            source.take(size := self._offer(piece))
            try:
                if self.failure is None and self._kept.tell() < self._kept_bytes_max:
                    self._kept.write(piece[:size])
            except OSError as error:
                self.failure = error
            if size < len(piece):
                return

    def _offer(self, piece: bytes) -> int:
        """Wait until the command has read all of this, or has ended. Returns how much it read."""
        sent, pause, is_stopped = 0, _LOOK_S_MIN, False
        while not is_stopped and (sent < len(piece) or self._unread()):
            with contextlib.suppress(BlockingIOError):
                sent += os.write(self._writer, piece[sent:])
            is_stopped = bool(select.select([self._stopped], [], [], pause)[0])
            pause = min(pause * 1.5, _LOOK_S_MAX)
        size = sent - self._unread()
        self.consumed += size
        return size

    def _unread(self) -> int:
        return int(struct.unpack("i", fcntl.ioctl(self.reader, termios.FIONREAD, bytes(4)))[0])
