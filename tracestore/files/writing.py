"""Write a file or a folder so that it appears whole or not at all, and replaces nothing unasked."""

import contextlib
import errno
import gzip
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import zstandard

from tracestore.arguments import StrPath
from tracestore.errors import InputError
from tracestore.files.reading import expanded_bytes_max, file_digest
from tracestore.files.scratch import scratch_folder
from tracestore.files.syncing import sync_file, sync_folder
from tracestore.limits import EXPANSION_MAX, LOOSE_BLOCK_BYTES, MIB

Out = StrPath | IO[bytes]

COMPRESSED = (".gz", ".zst")

_STEP_BYTES = 64 * 1024
_OPEN_FILES = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")


@contextlib.contextmanager
def writing(target: Path) -> Iterator[None]:
    """Turn a failure of the system in this block into an error that names `target`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"it cannot be written: {error.strerror or error}", str(target)) from None


@contextlib.contextmanager
def new_file(target: Path, *, overwrite: bool) -> Iterator[Path]:
    """Give a draft to write, which becomes `target` unless the block raises.

    What cannot be replaced, such as a pipe or /dev/stdout, is sent the draft's content once that is complete.
    """
    with writing(target):
        if not overwrite:
            _require_absent(target)
        if _cannot_be_replaced(target):
            with _draft_in(None) as draft:
                yield draft
                _copy_into(draft, target)
            return
        final = target.resolve()
        final.parent.mkdir(parents=True, exist_ok=True)
        with _draft_in(final.parent) as draft:
            yield draft
            with draft.open("rb") as file:
                sync_file(file.fileno())
            if overwrite:
                _replace(draft, final)
            else:
                _add(draft, final, target)
        sync_folder(final.parent)


def write_file(out: Out, write: Callable[[Path], object], *, overwrite: bool) -> str:
    """Have `write` fill a draft, compress it if the name of `out` says so, and return the SHA-256 of what arrives."""
    if not isinstance(out, str | os.PathLike):
        with _draft_in(None) as draft:
            write(draft)
            with draft.open("rb") as file:
                shutil.copyfileobj(file, out)
            return file_digest(draft)
    with new_file(target := _file_path(out), overwrite=overwrite) as draft:
        write(draft)
        if (suffix := target.suffix.lower()) in COMPRESSED:
            with draft.open("rb") as source:
                _compress(iter(partial(source.read, MIB), b""), draft.with_suffix(suffix), suffix)
            draft.with_suffix(suffix).replace(draft)
        return file_digest(draft)


def write_pieces(out: Out, pieces: Iterable[bytes], *, overwrite: bool) -> str:
    """Like `write_file`, for what may not fit on the disk uncompressed. A stream gets each piece as it is made."""
    if not isinstance(out, str | os.PathLike):
        digest = hashlib.sha256()
        for piece in pieces:
            digest.update(piece)
            out.write(piece)
        return digest.hexdigest()
    with new_file(target := _file_path(out), overwrite=overwrite) as draft:
        if (suffix := target.suffix.lower()) in COMPRESSED:
            _compress(pieces, draft, suffix)
        else:
            with draft.open("wb") as file:
                file.writelines(pieces)
        return file_digest(draft)


def _file_path(out: StrPath) -> Path:
    with writing(target := Path(out)):
        if target.exists() and not target.is_file():
            raise InputError("it is not a file. Name a file, or - for standard output", str(target))
    return target


def require_free(target: Path) -> None:
    """Refuse now, before long work, what `new_folder` would refuse at the end."""
    try:
        with os.scandir(target) as entries:
            if next(entries, None) is not None:
                raise InputError("it is not empty, and is never overwritten. Name a new or empty folder.", str(target))
    except FileNotFoundError:
        nearest = next(folder for folder in Path(os.path.realpath(target)).parents if folder.exists())
    except NotADirectoryError:
        raise InputError("a file is in the way. Name a new or empty folder.", str(target)) from None
    except OSError as error:
        raise InputError(str(error.strerror), str(target)) from None
    else:
        if os.path.ismount(target.resolve()):
            raise InputError("it is a mount point, which cannot be replaced. Name a folder inside it.", str(target))
        nearest = target.resolve().parent
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"it cannot be made, since {nearest} is not writable.", str(target))


@contextlib.contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Give a folder to write in, which becomes `target` unless the block raises."""
    require_free(target)
    final = target.resolve()
    with contextlib.ExitStack() as stack:
        with writing(target):
            final.parent.mkdir(parents=True, exist_ok=True)
            (draft := stack.enter_context(_draft_in(final.parent))).mkdir()
        yield draft
        require_free(target)
        with writing(target):
            inside = final.exists() and final.samefile(".")
            draft.rename(final)
            if inside:  # The working directory has just been replaced.
                os.chdir(final)


def write_folder(target: Path, write: Callable[[Path], None]) -> str:
    """Have `write` fill a new folder, and return the SHA-256 of what `sha256sum *` prints in it."""
    listing = hashlib.sha256()
    with new_folder(target) as folder, writing(target):
        write(folder)
        for path in sorted(folder.iterdir()):
            with path.open("rb") as file:
                sync_file(file.fileno())
            listing.update(f"{file_digest(path)}  {path.name}\n".encode())
    return listing.hexdigest()


@contextlib.contextmanager
def _draft_in(folder: Path | None) -> Iterator[Path]:
    """Give a path in a hidden folder of its own, where a library may put temporary files beside it."""
    with scratch_folder(".tracestore-draft-", folder) as scratch:
        yield scratch / "draft"


def _require_absent(target: Path) -> None:
    if os.path.lexists(target):
        raise InputError("it exists already. Name another file, or pass --force to replace it", str(target))


def _cannot_be_replaced(target: Path) -> bool:
    if not target.exists():
        return False
    # When output is redirected, /dev/stdout leads to an ordinary file, which the shell has open.
    if not target.is_file() or str(target.absolute()).startswith(_OPEN_FILES):
        return True
    return not (os.access(target, os.W_OK) and os.access(target.resolve().parent, os.W_OK))


def _add(draft: Path, final: Path, target: Path) -> None:
    try:
        os.link(draft, final)  # Unlike renaming, linking cannot replace a file that just came.
    except OSError:
        _require_absent(target)  # Or else the file system has no links.
        _replace(draft, final)


def _replace(draft: Path, final: Path) -> None:
    with contextlib.suppress(OSError):  # A private file stays private.
        shutil.copymode(final, draft)
    try:
        draft.replace(final)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EPERM):
            raise
        _copy_into(draft, final)  # It is mounted into a container, or is another user's in a folder such as /tmp.


def _copy_into(draft: Path, target: Path) -> None:
    with draft.open("rb") as source, target.open("wb") as file:
        shutil.copyfileobj(source, file)


def _compress(pieces: Iterable[bytes], path: Path, suffix: str) -> None:
    """Compress into a file, but never so well that `import` would take it for a bomb."""
    size = 0
    with path.open("wb") as file, _compressing(file, suffix) as packing:
        for step in (piece[at : at + _STEP_BYTES] for piece in pieces for at in range(0, len(piece), _STEP_BYTES)):
            size += len(step)
            # Loose blocks make up for more than half their size, and the ratio counts only in a large file.
            if size - EXPANSION_MAX * file.tell() <= max(expanded_bytes_max(0) - size, 0) // 2:
                packing.write(step)
                continue
            for at in range(0, len(step), LOOSE_BLOCK_BYTES):
                packing.write(step[at : at + LOOSE_BLOCK_BYTES])
                packing.flush()


def _compressing(file: IO[bytes], suffix: str) -> Any:
    if suffix == ".zst":
        return zstandard.ZstdCompressor(write_checksum=True).stream_writer(file, closefd=False)
    return gzip.GzipFile("", "wb", 6, file, mtime=0)  # With no name or time, the bytes repeat.
