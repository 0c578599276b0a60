"""Mocks that are made from the tool calls of recorded runs."""

from pathlib import Path

import pytest

import tracestore
from tracestore import InputError, engine


@pytest.fixture
def recorded(store):
    """Order 1 is looked up twice, and has moved on in between. Order 3 fails."""
    answers = {1: ["paid", "sent"], 2: ["lost"], 3: []}
    lookup = tracestore.tool(lambda order: answers[order].pop(0), name="lookup")
    with store.run():
        lookup(1), lookup(2), lookup(1)
        with pytest.raises(IndexError):
            lookup(3)
    return list(store.traces())


def test_a_mock_has_the_latest_answer_to_each_call_that_worked(recorded):
    [tool] = engine.mocks_from(recorded, ["timeout"])
    assert (tool.name, tool.responses, tool.faults) == ("lookup", ["sent", "lost"], ["timeout"])
    assert [(call.args, call.response) for call in tool.recorded] == [({"order": 1}, "sent"), ({"order": 2}, "lost")]


def test_written_mocks_are_read_back_and_replace_no_file_unasked(recorded):
    assert engine.write_mocks([], "mocks.json") == {} and not Path("mocks.json").exists()
    assert engine.write_mocks(recorded, "mocks.json") == {"lookup": 2}
    assert engine.read_mocks("mocks.json") == engine.mocks_from(recorded)
    with pytest.raises(InputError, match=r"mocks\.json"):
        engine.write_mocks(recorded, "mocks.json")
    assert engine.write_mocks(recorded, "mocks.json", overwrite=True) == {"lookup": 2}
