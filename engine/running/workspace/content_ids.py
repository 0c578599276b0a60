"""The ids under which files' contents are logged: git's own, or a keyed one for content that holds a secret."""

from collections.abc import Iterable

from tracestore.values.redaction import Redactor
from tracestore.values.redaction.placeholders import keyed_id

SEARCHED_BYTES_MAX = 2**20
"""Of one file, and of all that are searched before the command starts, since it waits for that."""


class ContentIds:
    """Each content keeps the id that it is first given, since later events refer to it by that."""

    def __init__(self, redactor: Redactor | None, in_git: Iterable[str]) -> None:
        """What is `in_git` keeps its id. A replay reads it from there, and a commit's id tells as much."""
        self._redactor = redactor
        self._logged = {blob: blob for blob in in_git}

    def judge(self, blob: str, data: bytes, *, is_secret: bool = False) -> None:
        if blob not in self._logged and self._redactor is not None and 0 < len(data) <= SEARCHED_BYTES_MAX:
            text = data.decode("latin-1")
            self._logged[blob] = keyed_id(blob) if is_secret or self._redactor.clean(text) != text else blob

    def is_keyed(self, blob: str) -> bool:
        return self._logged.get(blob, blob) != blob

    def logged(self, blob: str | None) -> str | None:
        return blob and self._logged.setdefault(blob, blob)
