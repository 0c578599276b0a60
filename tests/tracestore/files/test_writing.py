"""A file appears whole or not at all."""

import os
import stat
from pathlib import Path

import pytest

from tracestore import InputError
from tracestore.files import reading
from tracestore.files.writing import new_file, write_pieces


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "reports" / "old.html").parent.mkdir()
    path.write_text("old")
    return path


def test_a_failure_leaves_the_old_file_and_no_draft(old):
    with pytest.raises(InputError, match=r"old\.html: it cannot be written: No space"):  # noqa: SIM117
        with new_file(old, overwrite=True) as draft:
            draft.write_text("half")
            raise OSError(28, "No space left on device")
    assert old.read_text() == "old" and list(old.parent.iterdir()) == [old]


def test_a_replaced_file_keeps_its_mode_and_the_links_to_it(old, tmp_path):
    old.chmod(0o600)
    (link := tmp_path / "link").symlink_to(old)
    with new_file(link, overwrite=True) as draft:
        draft.write_text("new")
        assert old.read_text() == "old"
    assert (old.read_text(), stat.S_IMODE(old.stat().st_mode), link.is_symlink()) == ("new", 0o600, True)


def test_a_file_that_came_meanwhile_is_not_replaced_unasked(tmp_path):
    target = tmp_path / "new" / "file"
    with pytest.raises(InputError, match="exists already"), new_file(target, overwrite=False) as draft:
        draft.write_text("ours")
        target.write_text("theirs")
    assert target.read_text() == "theirs"


def test_a_pipe_is_written_into(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with new_file(pipe, overwrite=True) as draft:
            draft.write_text("new")
        assert reader.read() == b"new" and pipe.is_fifo()


def test_a_file_that_the_shell_has_open_stays_the_same_file(old):
    with old.open("a") as redirected:
        with new_file(Path(f"/dev/fd/{redirected.fileno()}"), overwrite=True) as draft:
            draft.write_text("report")
        redirected.write(", and what is printed next")
    assert old.read_text().endswith("report, and what is printed next")


@pytest.mark.parametrize("name", ["out.gz", "out.zst"])
@pytest.mark.parametrize("pieces", [9, 11, 40])
def test_what_is_compressed_as_it_comes_is_never_taken_for_a_bomb(name, pieces, monkeypatch):
    monkeypatch.setattr(reading, "EVENT_BYTES_MAX", 10**6)
    digest = write_pieces(name, [b" " * 10**5] * pieces, overwrite=False)
    reading.refuse_bomb(path := Path(name))
    assert (digest, b"".join(reading.byte_pieces(path))) == (reading.file_digest(path), b" " * 10**5 * pieces)
