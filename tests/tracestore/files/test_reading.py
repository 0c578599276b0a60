"""A file gives the same text however it was saved."""

import gzip
import os
from pathlib import Path

import pytest
import zstandard

from tracestore import InputError, LimitError
from tracestore.engine import load_spec
from tracestore.files.reading import as_utf8, read_text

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
    assert as_utf8(b"\xef\xbb\xbfa=\xfc") == b"a=\xfc" and as_utf8(b"\xff\xfea") == b"\xff\xfea"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_a_users_python_is_read_however_it_was_saved(encoding, tmp_path):
    declaration = "# coding: latin-1\n" if encoding == "latin-1" else ""
    (path := tmp_path / "spec.py").write_text(f"{declaration}def café(trace): ...\nINVARIANTS = [café]\n", encoding)
    assert load_spec(path).invariants[-1].__name__ == "café"


@pytest.mark.parametrize("how", ["gzip", "zstd"])
def test_damaged_compressed_data_is_refused_by_name(how, tmp_path):
    (path := tmp_path / "saved").write_bytes(SAVED[how][:4] + b"\xff" * 40)
    with pytest.raises(InputError, match=f"saved, line 1: the {how} data is damaged"):
        read_text(path)
