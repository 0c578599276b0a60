"""The JSON Schemas that ship with the package. `schema_making` writes them."""

from pathlib import Path

SCHEMA_NAMES = ("tool", "case", "program", "branch-set", "replay", "signature-counts", "signatures-private")


def schema_path(name: str) -> Path:
    return Path(__file__).with_name("schemas") / f"{name}.json"


def schema_text(name: str) -> str:
    return schema_path(name).read_text(encoding="utf-8")
