"""The tests' way of running the command shows what a user would see, and leaves nothing behind."""

import os
import signal
import sys
from pathlib import Path

import pytest

from support import cli, script

MEDDLER = """
import logging, os, signal, sys, warnings, neighbour
os.environ["MEDDLED"] = "1"
signal.signal(signal.SIGHUP, signal.SIG_IGN)
os.system("echo from a child >&2")
warnings.warn(neighbour.WORD)
logging.getLogger("mine").warning("logged")
INVARIANTS = []
"""


def state():
    return dict(os.environ), list(sys.path), signal.getsignal(signal.SIGHUP), Path.cwd(), os.fstat(2).st_ino


def test_a_command_is_heard_whole_and_the_next_starts_afresh(store):
    Path("folder").mkdir()
    script(MEDDLER, "folder/spec.py")
    before = state()
    for word in ("first", "and second"):
        script(f"WORD = {word!r}", "folder/neighbour.py")
        said = cli("check", "--spec", "spec.py", "--store", store.path, cwd="folder", status=3).stderr
        assert all(text in said for text in ("from a child", word, "logged")), said
        assert state() == before and "neighbour" not in sys.modules


def test_a_crash_of_the_command_fails_the_test(monkeypatch):
    monkeypatch.setattr("tracestore.open", lambda *arguments, **options: 1 / 0)
    with pytest.raises(AssertionError, match=r"(?s)Traceback.*ZeroDivisionError"):
        cli("runs", status=1)
