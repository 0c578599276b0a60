"""Keep the unpacked, checked and indexed copy of a large archive in the user's cache, for the next command."""

import contextlib
import hashlib
import os
import shutil
import time
from pathlib import Path

import msgspec

from tracestore.files.scratch import scratch_folder, sweep
from tracestore.index.generations import FileState
from tracestore.version import __version__

IN_USE_PREFIX = "tracestore-archive-"

_DRAFT_PREFIX = "draft-"
# A smaller archive is opened anew in about the time that a command takes to start.
_ARCHIVE_BYTES_MIN = 128 * 1024
_COPIES_MAX = 8
_UNUSED_S_MAX = 7 * 24 * 3600
_RECORD = "kept.json"


class _Record(msgspec.Struct):
    archive: bytes
    members: dict[str, FileState]


def cache_for(archive: Path) -> Path | None:
    """The folder of kept copies, if this archive is worth keeping and the folder can be written."""
    with contextlib.suppress(OSError, RuntimeError):
        if archive.stat().st_size >= _ARCHIVE_BYTES_MIN:
            (cache := _cache()).mkdir(mode=0o700, parents=True, exist_ok=True)
            return cache if os.access(cache, os.W_OK) else None
    return None


def key_of(archive: Path) -> str | None:
    """A name for the file as it is now. No write leaves its change time as it was."""
    with contextlib.suppress(OSError):
        status = archive.stat()
        state = __version__, status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return hashlib.sha256(repr(state).encode()).hexdigest()[:32]
    return None


def restore(copy: Path, folder: Path) -> bool:
    """Fill an empty folder with links to a kept copy, if there is one and it is whole."""
    try:
        members = _record(copy).members
        _link(copy, folder)
        if all(FileState.of(str(folder / name)) == state for name, state in members.items()):
            os.utime(copy)
            return True
    except (OSError, msgspec.DecodeError):
        pass
    shutil.rmtree(copy, ignore_errors=True)
    return False


def keep(archive: Path, folder: Path, copy: Path) -> None:
    """Keep links to what a folder holds now, and drop the copies that are stale or have gone unused."""
    with contextlib.suppress(OSError), scratch_folder(_DRAFT_PREFIX, copy.parent) as scratch:
        _link(folder, draft := scratch / "copy")
        members = {f"segments/{path.name}": FileState.of(str(path)) for path in (draft / "segments").iterdir()}
        (draft / _RECORD).write_bytes(msgspec.json.encode(_Record(os.fsencode(archive.absolute()), members)))
        draft.rename(copy)
    with contextlib.suppress(OSError, msgspec.DecodeError):
        copies = sorted((one.parent for one in copy.parent.glob(f"*/{_RECORD}")), key=os.path.getmtime, reverse=True)
        for place, one in enumerate(copies):
            is_stale = key_of(Path(os.fsdecode(_record(one).archive))) != one.name
            if is_stale or place >= _COPIES_MAX or time.time() - one.stat().st_mtime > _UNUSED_S_MAX:
                shutil.rmtree(one)


def forget_all() -> None:
    """Drop every kept copy, and what killed readers have left. Those who read one have links of their own."""
    with contextlib.suppress(OSError, RuntimeError):
        for record in list(_cache().glob(f"*/{_RECORD}")):
            shutil.rmtree(record.parent, ignore_errors=True)
        sweep(_DRAFT_PREFIX, _cache())
        sweep(IN_USE_PREFIX, _cache())
    sweep(IN_USE_PREFIX)


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tracestore", "archives")


def _record(copy: Path) -> _Record:
    return msgspec.json.decode((copy / _RECORD).read_bytes(), type=_Record)


def _link(source: Path, target: Path) -> None:
    def own_files(folder: str, names: list[str]) -> list[str]:
        return [".lock", ".gitignore", _RECORD] if folder == str(source) else []

    shutil.copytree(source, target, symlinks=True, ignore=own_files, copy_function=os.link, dirs_exist_ok=True)
