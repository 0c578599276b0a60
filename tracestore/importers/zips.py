"""Read a ZIP's members into memory. Nothing is extracted, so a member's path or its being a link can do no harm."""

import contextlib
import copy
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

import zstandard

from tracestore.errors import InputError, LimitError
from tracestore.files.reading import BOMB, expanded_bytes_max, is_compressed
from tracestore.importers.trace_file import TraceFile
from tracestore.limits import EVENT_BYTES_MAX, MIB

ZIP_MAGIC = b"PK\x03\x04"

_ZSTD = 93
"""A method that `zipfile` knows only from Python 3.14."""

ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, EOFError, ValueError, OverflowError, RuntimeError)


class Zip:
    """An open ZIP that refuses to expand past the limit."""

    def __init__(self, archive: zipfile.ZipFile, stored_bytes: int) -> None:
        self._archive = archive
        self._bytes_left = expanded_bytes_max(stored_bytes)
        self.members = {member.filename: member for member in archive.infolist()}
        """Its members by name. Of several with one name the last counts, since adding one is how a ZIP is updated."""

    def read(self, name: str) -> bytes:
        member = self.members[name]
        self._bytes_left -= member.file_size
        if member.file_size > EVENT_BYTES_MAX:
            raise LimitError(f"it is over the limit of {EVENT_BYTES_MAX // MIB} MiB")
        if self._bytes_left < 0:
            raise LimitError(f"the ZIP {BOMB}")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, _ZSTD):
            raise InputError(f"its ZIP method is {member.compress_type}, and only deflate and zstd are read")
        try:
            with self._open(member) as file:
                data = file.read(member.file_size + 1)  # A member may lie about its size.
        except ZIP_DAMAGE as error:
            raise InputError(f"it is damaged: {error}") from None
        if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
            raise InputError("it is damaged: its size or its checksum is wrong")
        return data

    def _open(self, member: zipfile.ZipInfo) -> IO[bytes]:
        if member.compress_type != _ZSTD:
            return self._archive.open(member)
        raw = copy.copy(member)
        raw.compress_type, raw.file_size = zipfile.ZIP_STORED, member.compress_size
        del raw.CRC  # It is of the decompressed bytes.
        return zstandard.ZstdDecompressor().stream_reader(self._archive.open(raw), read_across_frames=True)


@contextlib.contextmanager
def open_zip(file: TraceFile) -> Iterator[Zip]:
    with tempfile.TemporaryFile() if is_compressed(file.path) else file.path.open("rb") as stored:
        if stored.writable():
            stored.writelines(file.chunks())
        try:
            archive = zipfile.ZipFile(stored)
        except ZIP_DAMAGE:
            raise InputError("the ZIP is truncated or damaged: its list of members cannot be read") from None
        yield Zip(archive, file.path.stat().st_size)
