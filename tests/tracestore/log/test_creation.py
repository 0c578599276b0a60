"""A new store is private and out of git, unless its folder was set up for a group."""

import os
import resource
import shutil
import stat
from pathlib import Path

import pytest

import tracestore
from support import cli
from tracestore.engine.running.oversight.mailbox import approvals_folder


@pytest.fixture(autouse=True)
def _usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def used(folder):
    """The modes of what recording, reading and holding a call leave in a store."""
    with tracestore.open(folder) as store:
        with store.run():
            pass
        store.compact()
    made = [store.path / "segments", store.path / "index/current/runs/000001.parquet", approvals_folder(store.path)]
    return [mode(path) for path in (*made, *made[0].iterdir())]


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def test_a_new_store_is_private_and_ignored_also_when_a_recorder_makes_it_again():
    assert used("new") == [0o700, 0o600, 0o700, 0o600]
    with tracestore.open("new") as store:
        shutil.rmtree("new")
        with store.run():
            pass
    assert mode("new") == 0o700 and Path("new/.gitignore").read_text() == "*\n"


def test_a_store_that_a_full_disk_kept_from_being_made_is_ignored_once_it_is():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(tracestore.StoreError):
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        try:
            tracestore.open("new")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    tracestore.open("new")
    assert Path("new/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize("is_empty", [False, True])
def test_the_users_own_folder_is_left_as_it_is(is_empty, monkeypatch):
    (own := Path("own").absolute()).mkdir()
    monkeypatch.chdir(own) if is_empty else (own / ".env").touch()
    assert used(own) == [0o700, 0o600, 0o700, 0o600]
    assert mode(own) == 0o755 and not (own / ".gitignore").exists()


def test_a_store_that_exists_keeps_its_modes():
    Path("old/segments").mkdir(parents=True)
    assert used("old") == [0o755, 0o644, 0o755, 0o644]


def test_a_groups_folder_is_open_to_the_group_whatever_the_umask():
    Path("team").mkdir()
    Path("team").chmod(0o2770)
    os.umask(0o077)
    assert used("team") == [0o2770, 0o660, 0o2770, 0o660]
    assert mode("team/.housekeeping") == 0o660


@pytest.mark.slow
def test_record_hides_an_older_store_from_git_whatever_caches_it_has(store):
    (store.path / ".gitignore").unlink()
    for name in ("imports.json", ".list-prices.jsonl", "prices.toml"):
        (store.path / name).touch()
    cli("record", "--", "true")
    assert (store.path / ".gitignore").read_text() == "*\n"
