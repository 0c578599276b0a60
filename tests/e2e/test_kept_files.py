"""Stores, archives and recordings that earlier releases wrote still open, verify and replay."""

import json
import shutil

import pytest

import tracestore
from support import FIXTURES, cli_json, stored_text
from tracestore import engine
from tracestore.events.lines import EVENT_TYPES


@pytest.mark.filterwarnings("ignore::tracestore.UnknownWarning")
@pytest.mark.parametrize("folder", sorted((FIXTURES / "stores").iterdir()), ids=lambda folder: folder.name)
def test_each_kept_store_opens_whole(folder, tmp_path):
    shutil.copytree(folder / "segments", tmp_path / "old" / "segments")
    store = tracestore.open("old")
    assert store.verify().ok
    for view, rows in json.loads((folder / "rows.json").read_text()).items():
        assert cli_json("sql", f"SELECT {', '.join(rows[0])} FROM {view} ORDER BY ALL", "--store", "old") == rows


def test_the_kept_stores_hold_every_type_of_event_and_old_runs_can_still_be_scored(store):
    for kept in (FIXTURES / "stores").glob("*/segments/*"):
        shutil.copy(kept, store.path / "segments")
    assert {json.loads(line)["type"] for line in stored_text(store).splitlines()} == set(EVENT_TYPES)
    scored = cli_json("score", "--campaign", "scored", status=1)["scenarios"]
    assert [one["verdict"] for one in scored] == ["FAIL"] * 3


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("archives/*.zip")), ids=lambda path: path.name)
def test_each_kept_archive_verifies_whole(path):
    result = engine.verify_archive(path, signers=path.with_suffix(".pub"), run_specs=True)
    assert result.ok and {claim.kind for claim in result.claims} == {"sql", "summary", "check", "coverage"}
