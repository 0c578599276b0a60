"""The pipes, fifos and terminals of one case: written while it runs, and drained so that it never blocks on them."""

import contextlib
import os
import select
import termios
import time

_TERMINAL_LINGER_S = 2.5
_TAIL_BYTES = 64 * 1024
_CHUNK_BYTES = 64 * 1024
_FIFO_POLL_S = 0.001


class Feeds:
    """The descriptors of one case, and the bytes that wait to go through them."""

    def __init__(self) -> None:
        self.has_terminal = False
        self.tail = b""
        """The end of what was drained."""
        self._open: set[int] = set()
        self._unwritten: dict[int, memoryview] = {}
        self._unopened: dict[int, bytes] = {}
        self._terminals: dict[int, float | None] = {}
        """Each master, and when it closes."""
        self._outputs: set[int] = set()

    def own(self, descriptor: int) -> int:
        self._open.add(descriptor)
        return descriptor

    def release(self, descriptor: int) -> None:
        if descriptor in self._open:
            self._open.remove(descriptor)
            self._outputs.discard(descriptor)
            self._unwritten.pop(descriptor, None)
            self._terminals.pop(descriptor, None)
            os.close(descriptor)

    def close(self) -> None:
        for descriptor in list(self._open):
            self.release(descriptor)

    def input_pipe(self, content: bytes) -> int:
        theirs, ours = map(self.own, os.pipe())
        self._feed(ours, content)
        return theirs

    def output_pipe(self) -> int:
        ours, theirs = map(self.own, os.pipe())
        os.set_blocking(ours, False)
        self._outputs.add(ours)
        return theirs

    def fifo(self, path: bytes, mode: int, content: bytes) -> None:
        """Make a fifo.

        Its writing end is opened at once, since by the time it has a reader the path may lead anywhere.
        """
        os.mkfifo(path, 0o600)
        reader = self.own(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW))
        writer = self.own(os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW))
        self.release(reader)
        os.fchmod(writer, mode)
        self._unopened[writer] = content

    def terminal(self, content: bytes, *, raw: bool) -> int:
        """The slave of a new pty."""
        master, slave = map(self.own, os.openpty())
        if raw:
            _, _, control, _, *speeds, characters = termios.tcgetattr(slave)
            characters[termios.VMIN], characters[termios.VTIME] = 1, 0
            termios.tcsetattr(slave, termios.TCSANOW, [termios.IGNBRK, 0, control, 0, *speeds, characters])
        self.has_terminal = True
        self._terminals[master] = None
        self._feed(master, content)
        return slave

    def wait(self, others: list[int], seconds: float) -> list[int]:
        """Move bytes for up to `seconds`, and say which of `others` can be read."""
        now = time.monotonic()
        for master, closes_at in list(self._terminals.items()):
            if closes_at is not None and closes_at <= now:
                self.release(master)
            elif closes_at is not None:
                seconds = min(seconds, closes_at - now)
        for writer in [writer for writer in self._unopened if _has_reader(writer)]:
            self._feed(writer, self._unopened.pop(writer))
        seconds = min(seconds, _FIFO_POLL_S) if self._unopened else seconds
        readable, writable, _ = select.select([*others, *self._outputs, *self._terminals], self._unwritten, (), seconds)
        for descriptor in readable:
            if descriptor not in others:
                self._read(descriptor)
        for descriptor in writable:
            self._write(descriptor)
        return [descriptor for descriptor in others if descriptor in readable]

    def drain(self) -> None:
        """Take what is left, once no writer is."""
        for descriptor in list(self._outputs):
            while self._read(descriptor):
                pass

    def _feed(self, descriptor: int, content: bytes) -> None:
        os.set_blocking(descriptor, False)
        self._unwritten[descriptor] = memoryview(content)
        self._write(descriptor)

    def _write(self, descriptor: int) -> None:
        rest = self._unwritten.pop(descriptor, memoryview(b""))
        try:
            rest = rest[os.write(descriptor, rest[:_CHUNK_BYTES]) :]
        except BlockingIOError:
            pass
        except OSError:  # Its reader has gone.
            rest = rest[:0]
        if rest:
            self._unwritten[descriptor] = rest
        elif descriptor in self._terminals:
            self._terminals[descriptor] = time.monotonic() + _TERMINAL_LINGER_S
        else:
            self.release(descriptor)

    def _read(self, descriptor: int) -> bool:
        data = b""
        with contextlib.suppress(OSError):
            data = os.read(descriptor, _CHUNK_BYTES)
        if descriptor in self._outputs:
            self.tail = (self.tail + data)[-_TAIL_BYTES:]
        return bool(data)


def _has_reader(writer: int) -> bool:
    poll = select.poll()
    poll.register(writer, 0)
    return not poll.poll(0)
