"""What an archive says that it holds, and what its author claims of that."""

from typing import Any

import msgspec

from tracestore.errors import FormatError, InputError
from tracestore.files.reading import as_text

FORMAT = "tracestore-archive"
VERSION = 1

FIRST_REVISION, REVISION = 1, 2
"""How claims are worked out. The first way misjudged some runs, and `verify` says when a claim rested on that."""


class Claim(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A question about an archive's runs. In a manifest it has the `result` that it gave."""

    name: str
    kind: str
    """`sql`, `summary`, `check`, `coverage`, `score`, `compare` or `bundle compare`"""
    query: str | None = None
    campaign: str | None = None
    agent: str | None = None
    where: str | None = None
    """A condition that narrows the archive's selected runs, as `campaign` and `agent` do, for every kind but `sql`."""
    invariants: list[str] = []
    score: str | None = None
    spec: str | None = None
    """A file of Python or of protocols. In a manifest, the name of a member."""
    suite: str | None = None
    """A file or a folder of scored scenarios. In a manifest, the name of a member or of a folder of them."""
    names: list[str] = []
    tags: list[str] = []
    """With `names`, which of the suite's scenarios a `score` is of."""
    base: str | None = None
    candidate: str | None = None
    """The campaigns of a `compare`, whose options are the next three fields."""
    base_agent: str | None = None
    strict: bool | None = None
    alpha: float | None = None
    logged: bool = False
    """In a manifest: its runs have logged what its Python says, so it has the same result without that."""
    revision: int = FIRST_REVISION
    result: Any = None


class ArchivedRun(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A run as the manifest lists it."""

    run_id: str
    events: int
    digest: str
    annotations: str | None = None
    selected: bool = True
    """False for a run that came with another: an ancestor, an inner run or a labelled revision."""
    redacted: bool = False


class Redaction(msgspec.Struct):
    """What was replaced as the archive was made. A pattern may be the secret itself, so they are only counted."""

    kinds: list[str]
    patterns: int
    events: int


class Manifest(msgspec.Struct, kw_only=True):
    """An archive's `manifest.json`. A signature covers it, and through its digests all else."""

    format: str = FORMAT
    version: int = VERSION
    environment: dict[str, Any] = {}
    redaction: Redaction | None = None
    claims: list[Claim] = []
    members: dict[str, str]
    """Every other member but the signature, with its SHA-256."""
    runs: list[ArchivedRun]

    def to_bytes(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


class _Stamp(msgspec.Struct):
    format: str
    version: int


def read_manifest(content: bytes, path: str) -> Manifest:
    try:
        text = as_text(content)
        stamp = msgspec.json.decode(text, type=_Stamp)
        if stamp.format != FORMAT:
            raise InputError(f"it is not a tracestore archive: its manifest has the format {stamp.format[:60]!r}", path)
        if stamp.version > VERSION:
            raise FormatError(
                f"{path} has format version {stamp.version}, and this tracestore reads up to {VERSION}. Upgrade it."
            )
        return msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"its manifest cannot be read: {error}", path) from None
