"""A view or a query, over chosen runs, as Parquet, CSV or JSON Lines."""

from pathlib import Path

from tracestore.engine.exchange.export.rows import json_text, row_objects, write_csv
from tracestore.index import database
from tracestore.index.database import literal
from tracestore.index.result import Result, quoted


def write_parquet(result: Result, path: Path) -> int:
    """Write the rows, and return how many there were.

    The query stays in its connection, which can open no file. Another takes its rows as Arrow, and writes them.
    """
    with result.relation() as relation, database.connect() as writer:
        columns = [
            f"#{place}::JSON AS {quoted(name)}" if kind == "JSON" else f"#{place}"  # Arrow carries JSON as text.
            for place, (name, kind) in enumerate(zip(relation.columns, result.types, strict=True), 1)
        ]
        writer.register("arriving", writer.from_arrow(relation.__arrow_c_stream__()))
        options = "FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE 16384"  # A group is in memory, payloads and all.
        [(rows,)] = writer.execute(
            f"COPY (SELECT {', '.join(columns)} FROM arriving) TO {literal(path)} ({options})"
        ).fetchall()
    return int(rows)


def write_rows_csv(result: Result, path: Path) -> int:
    with path.open("w", encoding="utf-8", newline="") as file:
        return write_csv(file, result.columns, result)


def write_rows_jsonl(result: Result, path: Path) -> int:
    count = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        for row in row_objects(result):
            file.write(json_text(row) + "\n")
            count += 1
    return count
