"""DuckDB connections, and text that is safe in their SQL."""

import contextlib
import ctypes
import os
import re
import weakref
from pathlib import Path
from typing import Any

import duckdb

Connection = duckdb.DuckDBPyConnection

_alive: weakref.WeakSet[Any] = weakref.WeakSet()


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def one_of(column: str, parameter: int = 1) -> str:
    """SQL for `column` being among the texts of that parameter, a JSON array. Binding a list is far slower."""
    return f"{column} IN (SELECT unnest(${parameter}::JSON::VARCHAR[]))"


def connect(**settings: str) -> Connection:
    """A new in-memory database that downloads nothing and spills nothing into the user's folder."""
    fixed = {"autoinstall_known_extensions": "false", "python_enable_replacements": "false", "temp_directory": ""}
    connection = duckdb.connect(config={**fixed, **settings})
    _alive.add(connection)
    return connection


def cursor(connection: Connection) -> Connection:
    other = connection.cursor()
    _alive.add(other)
    return other


def interrupt_all() -> None:
    """Stop every query that is running, from another thread."""
    for connection in list(_alive):
        with contextlib.suppress(duckdb.Error):  # It is closed.
            connection.interrupt()


def unglobbed(path: Path | str) -> str:
    """A path as DuckDB's readers take it, which is as a pattern."""
    return re.sub(r"[\[*?]", r"[\g<0>]", str(path))


def _never_close_inherited() -> None:
    # DuckDB's threads stay behind in the parent, and closing a connection without them crashes the child.
    for connection in _alive:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_close_inherited)
