"""Where an export goes. It appears whole or not at all, and replaces nothing unasked."""

import contextlib
import gzip
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

import zstandard

from tracestore.arguments import StrPath
from tracestore.engine.support.folders import new_folder, writing
from tracestore.errors import InputError

Out = StrPath | IO[bytes]

COMPRESSED = (".gz", ".zst")

_EXISTS = "it exists already. Name another file, or pass --force to replace it"


def write_file(out: Out, write: Callable[[Path], object], *, overwrite: bool) -> str:
    """`write` is given a draft to fill. Returns the SHA-256 of what arrived."""
    if not isinstance(out, str | os.PathLike):
        with tempfile.TemporaryDirectory() as scratch:
            write(draft := Path(scratch, "draft"))
            with draft.open("rb") as file:
                shutil.copyfileobj(file, out)
            return _digest(draft)
    target = Path(out)
    with writing(target):
        _require_free(target, overwrite)
        final = target.resolve()
        final.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=final.parent) as scratch:
            write(draft := Path(scratch, "draft"))
            draft = _compressed(draft, target.suffix.lower())
            digest = _digest(draft)
            if not overwrite:
                with contextlib.suppress(OSError):  # Unlike renaming, linking cannot replace a file that just came.
                    os.link(draft, final)
                    return digest
                _require_free(target, overwrite)  # Or else the file system has no links.
            draft.replace(final)
            return digest


def write_folder(target: Path, write: Callable[[Path], None]) -> str:
    """Returns the SHA-256 of what `sha256sum *` prints in the folder."""
    with new_folder(target) as folder, writing(target):
        write(folder)
        listing = "".join(f"{_digest(path)}  {path.name}\n" for path in sorted(folder.iterdir()))
    return hashlib.sha256(listing.encode()).hexdigest()


def _require_free(target: Path, overwrite: bool) -> None:
    if target.exists() and not target.is_file():
        raise InputError("it is not a file. Name a file, or - for standard output", str(target))
    if os.path.lexists(target) and not overwrite:
        raise InputError(_EXISTS, str(target))


def _compressed(draft: Path, suffix: str) -> Path:
    if suffix not in COMPRESSED:
        return draft
    packed = draft.with_suffix(suffix)
    with draft.open("rb") as source, packed.open("wb") as file:
        if suffix == ".zst":
            zstandard.ZstdCompressor(write_checksum=True).copy_stream(source, file)
        else:
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as zipped:  # With no name or time, the bytes repeat.
                shutil.copyfileobj(source, zipped)
    return packed


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        return hashlib.file_digest(file, "sha256").hexdigest()
