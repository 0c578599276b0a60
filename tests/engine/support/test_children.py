"""A call in a child process gives its answer, or says how it ended."""

import os
import sys
import time
from functools import partial

import pytest

from tracestore.engine.support.children import ChildDied, call_in_child


def test_what_the_call_prints_is_no_part_of_its_answer(tmp_path):
    code = "print('noise', flush=True) or __import__('os').write(1, b'more') and __import__('os').getcwdb()"
    assert call_in_child(partial(eval, code), None, cwd=str(tmp_path)) == os.fsencode(tmp_path.resolve())


def test_a_call_that_takes_too_long_is_killed():
    with pytest.raises(TimeoutError):
        call_in_child(partial(time.sleep, 600), 0.2)


@pytest.mark.parametrize(("reason", "said"), [("no memory", "status 1: no memory"), (0, "status 0: ")])
def test_a_child_that_ends_without_an_answer_is_reported(reason, said):
    with pytest.raises(ChildDied, match=f"ended with {said}$"):
        call_in_child(partial(sys.exit, reason), 60)
