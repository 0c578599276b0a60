"""A file gives the same text however it was saved."""

import gzip
import os
from pathlib import Path

import pytest
import zstandard

from tracestore import InputError, LimitError
from tracestore.files.reading import as_text, read_text

TEXT = "name: Zürich\nsize: 3\n"
SAVED = {
    "plain": TEXT.encode(),
    "windows": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": TEXT.replace("\n", "\r").encode(),
    "utf-16": TEXT.encode("utf-16"),
    "utf-32": TEXT.encode("utf-32"),
    "gzip": gzip.compress(TEXT.encode("utf-8-sig")),
    "zstd": zstandard.compress(TEXT.encode()),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_and_a_pipe_give_the_same_text(how, tmp_path):
    (path := tmp_path / "saved").write_bytes(SAVED[how])
    assert read_text(path) == TEXT
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb"):
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(SAVED[how])
        assert read_text(Path(f"/dev/fd/{reader}")) == TEXT


def test_an_error_names_the_file_and_the_line(tmp_path):
    (path := tmp_path / "saved").write_bytes(f"\n{TEXT}".encode("latin-1"))
    with pytest.raises(InputError, match=r"saved, line 2: this is not UTF-8 text \(byte 0xfc\)"):
        read_text(path)
    with pytest.raises(InputError, match="missing: No such file"):
        read_text(tmp_path / "missing")
    path.write_text("1234")
    assert read_text(path, 4) == "1234"
    with pytest.raises(LimitError, match="saved: it is over the limit"):
        read_text(path, 3)


def test_bytes_that_are_not_text_can_be_kept():
    assert as_text(b"\xef\xbb\xbfa=\xfc", "surrogateescape").encode(errors="surrogateescape") == b"a=\xfc"
