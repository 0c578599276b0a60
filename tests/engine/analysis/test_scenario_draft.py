"""The first draft of a scenario, from a recorded run."""

import pytest

import tracestore
from tracestore import InputError, engine


def test_it_expects_the_calls_and_the_numbers_that_came_from_them(store):
    price = tracestore.tool(lambda item: {"euros": 40}, name="price")
    with store.run(task="What does a lamp cost?", scenario_id="lamp") as run:
        run.output(f"It costs {price('lamp')['euros']} euros, and comes in 3 days.")
    draft = engine.scenario_from(store.trace("last"))
    assert (draft["name"], draft["prompt"]) == ("lamp", "What does a lamp cost?")
    assert (draft["must_call"], draft["target_numbers"]) == (["price"], [40])
    assert engine.score(store, [draft]).ok


def test_a_run_in_which_nothing_was_asked_is_refused(store):
    with store.run(), pytest.raises(InputError, match="no task and no message"):
        engine.scenario_from(store.trace("last"))
