"""What a `.gcno` (the compiler's notes on an object) and a `.gcda` (a run's counters for it) have in common.

Both are a header and then records: a tag, a length and a body, in 32-bit words.
"""

import re
import struct
from typing import NamedTuple

from tracestore.errors import InputError

FUNCTION = 0x01000000
BLOCKS = 0x01410000
ARCS = 0x01430000
LINES = 0x01450000
ARC_COUNTERS = 0x01A10000
SUMMARY = 0xA1000000

WORD = struct.Struct("<I")
PAIR = struct.Struct("<II")


class RecordLayout(NamedTuple):
    """The sizes in which one release of the format differs from another."""

    header_bytes: int
    unit_bytes: int
    """What one unit of a record's or a string's length stands for."""


LAYOUTS = {11: RecordLayout(header_bytes=12, unit_bytes=4), 12: RecordLayout(header_bytes=16, unit_bytes=1)}


class Compiler(NamedTuple):
    """What wrote a `.gcno`."""

    name: str
    """`gcc` or `clang`"""
    major: int
    """The release of gcc whose format it writes."""
    layout: RecordLayout | None
    """The sizes of its records, or None where only lcov can read the files."""


def damaged(path: str, byte: int, cause: str) -> InputError:
    return InputError(f"damaged at byte {byte:,}: {cause}", path)


def compiler_of(notes: bytes, path: str) -> Compiler:
    if len(notes) < 24:
        raise damaged(path, len(notes), "it ends inside its header")
    if notes[:4] not in (b"oncg", b"gcno"):
        raise damaged(path, 0, "it does not start as a .gcno does")
    little_endian = notes[:4] == b"oncg"
    version = notes[7:3:-1] if little_endian else notes[4:8]
    if not re.fullmatch(rb"[0-9A-Z][0-9]{2}[ -~]", version):
        raise damaged(path, 4, "that is not a version of the format")
    major = int(version[:1]) if version[:1].isdigit() else 10 * (version[0] - ord("A")) + int(version[1:2])
    layout = LAYOUTS.get(major) if little_endian else None
    # Clang calls itself gcc 4 or gcc 11, but does not record the working directory that follows gcc's header.
    directory = notes[layout.header_bytes + 4 :][:2] if layout else b""
    if major == 4 or directory in (b"\0\0", b".\0"):
        return Compiler("clang", major, None)
    return Compiler("gcc", major, layout)
