"""Read a file as people save it: compressed or not, in UTF-8, UTF-16 or UTF-32, with or without a BOM."""

import codecs
import gzip
import hashlib
import io
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import zstandard

from tracestore.errors import InputError, LimitError
from tracestore.limits import EVENT_BYTES_MAX, EXPANSION_MAX, MIB

_CHUNK_BYTES = 256 * 1024
_TEXT_CHARS_MAX = 16 * MIB
# zstd expands at most 32,768 times, so this much input cannot give more than 64 MiB at once.
_ZSTD_STEP_BYTES = 2048

BOMB = f"expands more than {EXPANSION_MAX} times and past {EVENT_BYTES_MAX // MIB} MiB, as a decompression bomb does"

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def _compression(file: io.BufferedReader) -> str | None:
    magic = file.peek(4)[:4]
    if magic[:2] == b"\x1f\x8b":
        return "gzip"
    is_skippable = len(magic) == 4 and magic[0] >> 4 == 5 and magic[1:] == b"\x2a\x4d\x18"
    return "zstd" if magic == b"\x28\xb5\x2f\xfd" or is_skippable else None


def _zstd_chunks(file: io.BufferedReader) -> Iterator[bytes]:
    # The library's file reader takes a truncated file for a whole one.
    decompressor = zstandard.ZstdDecompressor(max_window_size=1 << 31)
    frame = None
    while stored := file.read(_ZSTD_STEP_BYTES):
        while stored:
            frame = frame or decompressor.decompressobj()
            yield frame.decompress(stored)
            stored, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame is not None:
        raise EOFError


def byte_pieces(path: Path) -> Iterator[bytes]:
    """Yield a file's decompressed bytes. It is opened once, so it may be a pipe."""
    try:
        with path.open("rb") as file:
            if (compression := _compression(file)) == "zstd":
                yield from filter(None, _zstd_chunks(file))
                return
            source = gzip.GzipFile(fileobj=file) if compression else file
            while chunk := source.read(_CHUNK_BYTES):
                yield chunk
    except EOFError:
        raise InputError(f"the {compression} data is truncated") from None
    except (gzip.BadGzipFile, zlib.error, zstandard.ZstdError) as error:
        raise InputError(f"the {compression} data is damaged: {error}") from None


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file as it is stored, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return _compression(file) is not None


def expanded_bytes_max(stored_bytes: int) -> int:
    return max(EVENT_BYTES_MAX, EXPANSION_MAX * stored_bytes)


def refuse_bomb(path: Path) -> None:
    """Raise `LimitError` if a file expands as a bomb does. Finding out first costs a hundredth of importing it."""
    if not is_compressed(path):
        return
    size, size_max = 0, expanded_bytes_max(path.stat().st_size)
    try:
        for chunk in byte_pieces(path):
            if (size := size + len(chunk)) > size_max:
                break
    except InputError:
        return  # Reading it will meet the same error, and will know the line.
    if size > size_max:
        raise LimitError(f"it {BOMB}. If you trust it, decompress it and import that")


def read_text(path: Path, chars_max: int = _TEXT_CHARS_MAX) -> str:
    """Return the whole text of a file that a person wrote, with every line ending as a newline."""
    pieces, size = [], 0
    try:
        for piece in text_pieces(path):
            pieces.append(piece)
            if (size := size + len(piece)) > chars_max:
                break
    except OSError as error:
        raise InputError(str(error.strerror), str(path)) from None
    except InputError as error:
        raise InputError(error.cause, str(path), sum(piece.count("\n") for piece in pieces) + 1) from None
    if size > chars_max:
        raise LimitError(f"it is over the limit of {chars_max // MIB} MiB of text", str(path))
    return "".join(pieces).replace("\r\n", "\n").replace("\r", "\n")


def text_pieces(path: Path) -> Iterator[str]:
    """Yield a file's text. An error comes after the last good piece, so the reader knows its line."""
    return decoded(byte_pieces(path))


def as_text(content: bytes, errors: str = "strict") -> str:
    """Return the text of what has been read already. `errors` is as for `bytes.decode`."""
    return content.decode(_encoding(content), errors)


def as_utf8(content: bytes) -> bytes:
    """Return text as plain UTF-8, for a reader that takes bytes. What is not Unicode text is left for it to judge."""
    try:
        return as_text(content, "surrogateescape").encode(errors="surrogateescape")
    except UnicodeError:
        return content


def _encoding(start: bytes) -> str:
    return next((name for bom, name in _BOMS.items() if start.startswith(bom)), "utf-8-sig")


def decoded(chunks: Iterable[bytes]) -> Iterator[str]:
    decoder = None
    for chunk in chunks:
        if decoder is None:
            decoder = codecs.getincrementaldecoder(_encoding(chunk))()
        try:
            yield decoder.decode(chunk)
        except UnicodeDecodeError as error:
            yield error.object[: error.start].decode(error.encoding, "ignore").removeprefix("\ufeff")
            name = error.encoding.upper().removesuffix("-SIG")
            raise InputError(
                f"this is not {name} text (byte 0x{error.object[error.start]:02x}). Save it as UTF-8"
            ) from None
    if decoder is not None and decoder.getstate()[0]:
        raise InputError("the file ends in the middle of a character")
