"""Read a `.gcno`: each function's blocks, the arcs between them, and the lines that they came from."""

import os
import struct
from dataclasses import dataclass, field

from tracestore.engine.bundles.gcov.records import ARCS, BLOCKS, FUNCTION, LINES, PAIR, WORD, RecordLayout, damaged

ENTRY, EXIT = 0, 1
ON_TREE, FAKE, FALLS_THROUGH = 1, 2, 4
"""An arc's flags. One that is on the spanning tree has no counter. A fake one stands for a call that never returns."""

Arc = tuple[int, int, int]
"""The block that it leaves, the block that it enters, and its flags."""

Stretch = tuple[str, list[int]]
"""A source file, and a block's lines in it."""


@dataclass(eq=False)
class CompiledFunction:
    """One function's control-flow graph, as the compiler noted it."""

    byte: int
    """Where its record starts in the file."""
    identity: bytes
    """A number and two checksums, which a `.gcda` repeats."""
    artificial: bool
    source: str
    first_line: int
    last_line: int
    blocks: int = 0
    arcs: list[Arc] = field(default_factory=list)
    """Its arcs, in order of the block that they leave, which is also the order of their counters."""
    stretches: dict[int, list[Stretch]] = field(default_factory=dict)


@dataclass
class Notes:
    """What the compiler wrote of one object file."""

    path: str
    layout: RecordLayout
    version_and_stamp: bytes
    directory: str
    """Where the compiler ran."""
    sources: list[str]
    functions: list[CompiledFunction]


def read_notes(data: bytes, path: str, layout: RecordLayout) -> Notes:
    reader = _NotesParser(data, layout)
    try:
        directory = reader.read()
    except _Damage as damage:
        raise damaged(path, reader.record, f"{damage}. Make the build again.") from None
    return Notes(path, layout, data[4:12], directory, list(reader.sources.values()), reader.functions)


class _Damage(Exception):
    """Raised where the record that is being read is wrong."""


class _NotesParser:
    def __init__(self, data: bytes, layout: RecordLayout) -> None:
        self._data, self._unit = data, layout.unit_bytes
        self._at, self._end = layout.header_bytes, len(data)
        self._next_block = ENTRY
        self.record = self._at
        self.sources: dict[bytes, str] = {}
        self.functions: list[CompiledFunction] = []

    def read(self) -> str:
        directory = os.fsdecode(self._string())
        if not directory.startswith("/") or "\0" in directory:
            raise _Damage("the compiler's working directory is not an absolute path")
        self._take(4)
        data, readers = self._data, {BLOCKS: self._blocks, ARCS: self._arcs, LINES: self._lines}
        while self._at < len(data):
            self.record, self._end = self._at, len(data)
            tag, length = PAIR.unpack_from(data, self._take(8))
            self._end = self._at + length * self._unit
            if self._end > len(data):
                raise _Damage("the file ends inside this record")
            if tag == FUNCTION:
                self._function()
            elif tag in readers and self.functions:
                readers[tag](self.functions[-1])
            else:
                raise _Damage(f"no record with the tag {tag:#010x} belongs here")
            if self._at != self._end:
                raise _Damage("the record is longer than what it holds")
        self.record = len(data)
        if not self.functions:
            raise _Damage("the file describes no function")
        self._close_function()
        return directory

    def _function(self) -> None:
        if self.functions:
            self._close_function()
        identity = self._data[self._take(12) : self._at]
        self._string()
        artificial, source = self._word(), self._source(self._string())
        first_line, _, last_line, _ = struct.unpack_from("<4I", self._data, self._take(16))
        self.functions.append(CompiledFunction(self.record, identity, bool(artificial), source, first_line, last_line))
        self._next_block = ENTRY

    def _close_function(self) -> None:
        if not 0 < self.functions[-1].blocks == self._next_block:
            raise _Damage("the function that ends here lacks some of its blocks")

    def _blocks(self, function: CompiledFunction) -> None:
        if function.blocks:
            raise _Damage("the function's blocks are counted twice")
        function.blocks = self._word()

    def _arcs(self, function: CompiledFunction) -> None:
        """Read one block's arcs. Every block but the exit has such a record, so the file's size bounds their number."""
        block = self._word()
        if block != self._next_block or block >= function.blocks:
            raise _Damage(f"the arcs of block {block:,} are out of place")
        self._next_block = max(block, EXIT) + 1
        start = self._take((self._end - self._at) // 8 * 8)
        for target, flags in PAIR.iter_unpack(self._data[start : self._at]):
            if not ENTRY < target < function.blocks or flags > ON_TREE | FAKE | FALLS_THROUGH:
                raise _Damage(f"no arc can lead to block {target:,} with the flags {flags:#x}")
            function.arcs.append((block, target, flags))

    def _lines(self, function: CompiledFunction) -> None:
        block = self._word()
        if block >= function.blocks:
            raise _Damage(f"the function has no block {block:,}")
        stretches = function.stretches.setdefault(block, [])
        while True:
            if line := self._word():
                if not stretches:
                    raise _Damage("a line comes before the name of its file")
                stretches[-1][1].append(line)
            elif name := self._string():
                stretches.append((self._source(name), []))
            else:
                return

    def _source(self, name: bytes) -> str:
        if name not in self.sources:
            if not name or b"\0" in name:
                raise _Damage("a source file has no valid name")
            self.sources[name] = os.fsdecode(name)
        return self.sources[name]

    def _string(self) -> bytes:
        text = self._data[self._take(self._word() * self._unit) : self._at]
        if text and text[-1]:
            raise _Damage("a string has no end")
        return text.rstrip(b"\0")

    def _word(self) -> int:
        word: int = WORD.unpack_from(self._data, self._take(4))[0]
        return word

    def _take(self, size: int) -> int:
        """Step over some bytes, and say where they start."""
        start = self._at
        self._at += size
        if self._at > self._end:
            raise _Damage("the record is cut short")
        return start
