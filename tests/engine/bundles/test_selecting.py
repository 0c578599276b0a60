"""A campaign's name finds its replays of bundles, and nothing that judges agents calls one a pass."""

import pytest

from run_making import stored
from support import cli, cli_json
from tracestore import engine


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


@pytest.mark.slow
def test_bundles_beside_an_agent_neither_pass_nor_change_its_figures(store):
    for campaign in ("paper", "later"):
        stored(store, campaign=campaign, agent="ours", scenario_id="s")
    commands = [("coverage", "--campaign", "paper"), ("learn", "--campaign", "paper"), ("compare", "paper", "later")]
    before = [cli_json(*command) for command in commands]
    bundle = stored(store, origin="bundle", campaign="paper", agent="fuzzer")
    assert [cli_json(*command) for command in commands] == before
    checked = cli_json("check", "--campaign", "paper", status=3)
    assert checked["runs"] == 2 and {one["run_id"] for one in checked["unknown"]} == {bundle}
    assert not engine.check(store.trace(bundle), ["eventually pay"]).violations
