"""A set of strings on disk, so that memory stays flat over a million of them."""

import sqlite3
from typing import Self

from tracestore.errors import StoreError


def scratch_database(table: str) -> sqlite3.Connection:
    """A database with one table. SQLite keeps 2 MB of it in memory, and the rest in a temporary file with no name."""
    database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    database.executescript(f"PRAGMA journal_mode = OFF; CREATE TABLE {table}; BEGIN")
    return database


def no_scratch_space(error: sqlite3.Error) -> StoreError:
    return StoreError(f"a temporary file cannot be written ({error}). Set TMPDIR to a folder with room.")


class DiskSet:
    """A set of strings that can be added to and asked, for the length of a `with` block."""

    def __init__(self) -> None:
        self._database = scratch_database("seen (key TEXT PRIMARY KEY) WITHOUT ROWID")
        self._execute = self._database.cursor().execute

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._database.close()

    def add(self, key: str) -> bool:
        """Add a key, and say whether it is new."""
        try:
            return self._execute("INSERT OR IGNORE INTO seen VALUES (?)", (key,)).rowcount == 1
        except sqlite3.OperationalError as error:
            raise no_scratch_space(error) from None

    def __contains__(self, key: str) -> bool:
        return self._execute("SELECT 1 FROM seen WHERE key = ?", (key,)).fetchone() is not None
