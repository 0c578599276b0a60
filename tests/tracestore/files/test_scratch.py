"""What a killed process leaves of a draft goes, and nothing else does."""

import os
import subprocess
import sys
from pathlib import Path

from tracestore.files.writing import new_file, new_folder

KILLED = """
import os, pathlib
from tracestore.files.writing import new_file
with new_file(pathlib.Path("out/killed"), overwrite=False) as draft:
    draft.write_text("private")
    os._exit(9)
"""


def test_the_next_draft_removes_a_dead_one_and_spares_a_live_one():
    subprocess.run([sys.executable, "-c", KILLED], check=False)
    [left] = Path("out").iterdir()
    assert left.stat().st_mode & 0o077 == 0 and (left / ".gitignore").read_text() == "*\n"
    with new_folder(Path("out/slow")) as slow, new_file(Path("out/quick"), overwrite=False) as quick:
        (slow / "part").touch()
        quick.touch()
    assert sorted(path.name for path in Path("out").iterdir()) == ["quick", "slow"] and Path("out/slow/part").exists()


def test_another_machines_draft_is_given_a_day():
    (theirs := Path(".tracestore-draft-abcd1234")).mkdir()
    (theirs / ".lock").write_text("another machine\n")
    for is_old in (False, True):
        for path in (theirs, theirs / ".lock") * is_old:
            os.utime(path, (0, 0))
        with new_file(Path("out"), overwrite=True) as draft:
            draft.touch()
        assert theirs.exists() != is_old
