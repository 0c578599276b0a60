"""Finds the helpers that these tests share with the project's own."""

import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE), str(HERE.parents[1] / "tests" / "helpers"), str(HERE.parents[1] / "fixtures" / "agents")]
pytest.register_assert_rewrite("framework_checks", "support")
