"""Check a bundle's blobs, each once however many cases use it."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from tracestore.engine.bundles.fields.problems import Problem, Refused
from tracestore.engine.bundles.format.files import open_blobs, read_blob
from tracestore.engine.bundles.format.models import BLOBS_FOLDER
from tracestore.engine.bundles.format.seen import Seen

_DIGEST = re.compile("[0-9a-f]{64}")


class BlobCheck(contextlib.ExitStack):
    def __init__(self, bundle: Path) -> None:
        super().__init__()
        self._bundle = bundle
        self._folder: int | None = None
        self._sound = 0
        self.folder_problem: Problem | None = None
        self.size = functools.lru_cache(256)(self._size)

    def __enter__(self) -> Self:
        self._referenced, self._unsound = self.enter_context(Seen()), self.enter_context(Seen())
        if os.path.lexists(self._bundle / BLOBS_FOLDER):  # Git and some archives drop an empty folder.
            try:
                self._folder = self.enter_context(open_blobs(self._bundle))
            except Refused as refused:
                self.folder_problem = refused.problem
        return self

    def _size(self, digest: str) -> int | Problem:
        if self._folder is None:
            return 0 if self.folder_problem else Problem("it is missing", "Add it")
        new = self._referenced.add(digest)
        if not new and digest not in self._unsound:
            with contextlib.suppress(OSError):
                return os.lstat(digest, dir_fd=self._folder).st_size
        try:
            size = len(read_blob(self._folder, digest))
        except Refused as refused:
            self._unsound.add(digest)
            return refused.problem
        self._sound += new
        return size

    def strays(self) -> Iterator[tuple[str, Problem]]:
        """The names in the folder that no case has asked for."""
        if self._folder is None or sum(1 for _ in self._names()) == self._sound:
            return
        for name in self._names():
            if not _DIGEST.fullmatch(name):
                yield name, Problem("its name is not a digest", "Name it by its SHA-256 in lowercase hex, or remove it")
            elif name not in self._referenced:
                yield name, Problem("no case refers to it", "Remove it")

    def _names(self) -> Iterator[str]:
        with os.scandir(self._folder) as entries:
            yield from (entry.name for entry in entries)
