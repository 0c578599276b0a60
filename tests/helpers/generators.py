"""Files as fuzzers and KLEE leave them."""

import os
import struct
from pathlib import Path

START = 1_700_000_000


def save(name, data=b"", after_s=0):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    os.utime(path, (START, START + after_s))


def ktest(line, *objects, version=3, magic=b"KTEST"):
    def string(data):
        return struct.pack(">I", len(data)) + data

    words = ["program.bc", *line.split()]
    head = magic + struct.pack(">II", version, len(words)) + b"".join(string(word.encode()) for word in words)
    body = b"".join(string(name.encode()) + string(data) for name, data in objects)
    return head + bytes(8 * (version >= 2)) + struct.pack(">I", len(objects)) + body
