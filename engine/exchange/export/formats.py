"""The formats, and choosing one by a file's name."""

from pathlib import PurePath

from tracestore.errors import InputError
from tracestore.files.writing import COMPRESSED

RUN_FORMATS = ("tracestore", "atif", "openai-chat", "otlp", "otlp-proto")
TABLE_FORMATS = ("parquet", "csv", "jsonl")

# The first that fits counts.
_ENDINGS = {
    "atif": (".atif.json", ".atif.jsonl", ".atif"),
    "openai-chat": (".chat.jsonl",),
    "otlp": (".otlp.json", ".otlp.jsonl"),
    "otlp-proto": (".pb", ".binpb"),
    "parquet": (".parquet",),
    "csv": (".csv",),
    "jsonl": (".jsonl", ".ndjson"),
}


def bare_name(path: PurePath) -> str:
    """A file's name in lower case, and without the suffix that asks for compression."""
    return (path.stem if path.suffix.lower() in COMPRESSED else path.name).lower()


def chosen_format(name: str | None, path: PurePath | None, *, of_table: bool) -> str:
    """The named format, or else the one that the path's ending names. JSON Lines hold rows or events, by `of_table`."""
    if name is None:
        fitting = (name for name, ends in _ENDINGS.items() if path and f".{bare_name(path)}".endswith(ends))
        name = next(fitting, None) if path else "jsonl"
        if name is None:
            endings = ", ".join(ends[0] for ends in _ENDINGS.values())
            raise InputError(
                f"its name does not say which format to write. End it with {endings}, or pass --format", str(path)
            )
    if name not in (*RUN_FORMATS, *TABLE_FORMATS):
        raise InputError(f"there is no format {name!r}: choose from {', '.join([*RUN_FORMATS, *TABLE_FORMATS])}")
    if of_table and name not in TABLE_FORMATS:
        raise InputError(f"{name} holds runs. A view or a query is written as {', '.join(TABLE_FORMATS)}")
    return "tracestore" if name == "jsonl" and not of_table else name
