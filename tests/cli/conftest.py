"""Fixtures that the tests of the command share."""

import pytest

from support import IMPORTS


@pytest.fixture
def tau(store):
    store.import_files(IMPORTS / "tau_bench.json", campaign="desk")
    return store.select()
