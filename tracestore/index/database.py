"""DuckDB connections, and loading rows into one."""

import contextlib
import ctypes
import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import msgspec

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


def insert(connection: Connection, table: str, columns: dict[str, str], rows: Sequence[Any], scratch: Path) -> None:
    """Insert Structs by way of a JSON file, which is some 60 times faster than `executemany` and needs no numpy."""
    if not rows:
        return
    lines = msgspec.json.Encoder().encode_lines(rows)
    path = scratch / "rows.jsonl"
    path.write_bytes(lines)
    types = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in columns.items())
    connection.execute(
        f"INSERT INTO {table} FROM read_json({literal(_unglobbed(path))}, format = 'newline_delimited', "
        f"columns = {{{types}}}, hive_partitioning = false, maximum_object_size = {len(lines) + 1024})"
    )


def _unglobbed(path: Path) -> str:
    return "".join(f"[{char}]" if char in "[*?" else char for char in str(path))


def _never_close_inherited() -> None:
    # DuckDB's threads stay behind in the parent, and closing a connection without them crashes the child.
    for connection in _alive:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_close_inherited)
