"""A campaign's name finds its replays of bundles, and nothing that judges agents calls one a pass."""

import pytest

from run_making import stored
from support import cli, cli_json


@pytest.mark.slow
def test_a_campaign_has_its_bundles_and_not_the_replays_of_its_runs(store):
    stored(store, origin="bundle", campaign="paper"), stored(store, origin="replay", campaign="paper")
    stored(store, origin="bundle", campaign="other"), stored(store)
    assert [trace.origin for trace in store.selection(campaign="paper").traces()] == ["bundle"]
    assert [trace.origin for trace in store.selection().traces()] == ["recorded"]
    assert sorted(row["origin"] for row in cli_json("runs")) == ["bundle", "bundle", "recorded"]
    assert cli_json("archive", "paper.zip", "--campaign", "paper")["runs"] == 1
    for command in ("check", "summary"):
        assert "no agent" in cli(command, "--campaign", "paper", "--invariant", "no_agent_crash", status=3).stdout
    assert "adds no run" in cli("bundle", "compare", "--origin", "fork", status=2).stderr
