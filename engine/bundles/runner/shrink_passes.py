"""Ways to make a test case smaller. Each only deletes, so shrinking ends."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any

from tracestore.engine.bundles.format.models import Case
from tracestore.engine.experiments.shrink.passes import shorten
from tracestore.errors import InputError

Blobs = dict[str, bytes]


class _OutOfRuns(Exception):
    pass


class CaseSearch:
    def __init__(
        self,
        case: Case,
        blobs: Blobs,
        holds: Callable[[Case, Blobs], bool],
        evaluations_max: int,
        progress: Callable[[str, int, int], None] | None = None,
    ) -> None:
        self.case, self.blobs, self.evaluations = case, blobs, 0
        self._holds, self._evaluations_max, self._progress = holds, evaluations_max, progress
        self._refused: set[bytes] = set()

    @property
    def size(self) -> int:
        contents = [*(self.blobs[ref] for ref in self.case.refs()), *self.case.argv, *self.case.env.values()]
        return sum(map(len, contents))

    def run(self, *, is_fixed: bool) -> bool:
        """False if it ran out of evaluations. On the fixed track only the input's content may change."""
        try:
            before = None
            while self.case != before:
                before = self.case
                if not is_fixed:
                    self._fewer_parts()
                self._shorter_blobs()
                if not is_fixed:
                    self._shorter_words()
        except _OutOfRuns:
            return False
        return True

    def _accept(self, blobs: Blobs | None = None, **changes: Any) -> bool:
        members = self.case.model_copy(update=changes).to_json()
        if (key := hashlib.sha256(repr(members).encode()).digest()) in self._refused:
            return False
        try:
            case, blobs = Case.from_json(members), self.blobs | (blobs or {})
        except InputError:
            return False
        if self.evaluations == self._evaluations_max:
            raise _OutOfRuns
        self.evaluations += 1
        if self._progress:
            self._progress(f"{self.size:,} bytes", self.evaluations, self._evaluations_max)
        if not self._holds(case, blobs):
            self._refused.add(key)
            return False
        self.case, self.blobs = case, {ref: blobs[ref] for ref in case.refs()}
        return True

    def _fewer_parts(self) -> None:
        shorten(self.case.argv, lambda argv: self._accept(argv=argv))
        shorten(list(self.case.env.items()), lambda env: self._accept(env=dict(env)))
        shorten(self.case.files, lambda files: self._accept(files=files))
        if self.case.stdin:
            self._accept(stdin=None, stdin_tty=False, stdin_pipe=False, stdin_atime=None, stdin_mtime=None)

    def _shorter_blobs(self) -> None:
        if self.case.stdin:
            _shorten_bytes(self.blobs[self.case.stdin], partial(self._with_blob, None))
        for place, entry in enumerate(self.case.files):
            if entry.blob:
                _shorten_bytes(self.blobs[entry.blob], partial(self._with_blob, place))

    def _with_blob(self, place: int | None, content: bytes) -> bool:
        blobs = {(ref := f"sha256:{hashlib.sha256(content).hexdigest()}"): content}
        if place is None:
            return self._accept(blobs, stdin=ref)
        files = list(self.case.files)
        files[place] = files[place].model_copy(update={"blob": ref})
        return self._accept(blobs, files=files)

    def _shorter_words(self) -> None:
        for place, word in enumerate(self.case.argv):
            _shorten_bytes(word, partial(self._with_argument, place))
        for name, value in self.case.env.items():
            _shorten_bytes(value, partial(self._with_variable, name))

    def _with_argument(self, place: int, word: bytes) -> bool:
        return self._accept(argv=[*self.case.argv[:place], word, *self.case.argv[place + 1 :]])

    def _with_variable(self, name: str, value: bytes) -> bool:
        return self._accept(env=self.case.env | {name: value})


def _shorten_bytes(content: bytes, accept: Callable[[bytes], bool]) -> None:
    """By lines first, since half a line of text is seldom still valid."""
    content = b"".join(shorten(content.splitlines(keepends=True), lambda lines: accept(b"".join(lines))))
    shorten(content, lambda kept: accept(bytes(kept)))
