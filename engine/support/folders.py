"""An output folder appears whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from tracestore.errors import InputError


def require_free(target: Path) -> None:
    """Call it before long work, to refuse early what `new_folder` would refuse at the end."""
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
def writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"it cannot be written: {error.strerror or error}", str(target)) from None


@contextlib.contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Give a sibling to write in, which becomes `target` unless the block raises."""
    require_free(target)
    final = target.resolve()
    sibling = final.with_name(f".{final.name[:40]}.{secrets.token_hex(4)}.partial")
    with writing(target):
        sibling.mkdir(parents=True)
    try:
        yield sibling
        require_free(target)
        with writing(target):
            inside = final.exists() and final.samefile(".")
            sibling.rename(final)
            if inside:  # The working directory has just been replaced.
                os.chdir(final)
    finally:
        shutil.rmtree(sibling, ignore_errors=True)


# What tools make for themselves. Such a folder counts as ignored, and nothing inside it is looked at.
CACHES = frozenset({".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})
