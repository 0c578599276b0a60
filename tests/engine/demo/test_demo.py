"""The demo, in a folder of the user's."""

from pathlib import Path

from support import cli


def test_a_second_demo_leaves_the_first_alone():
    Path("my demo").mkdir()
    Path("my demo/demo.zip").write_text("mine")
    out = cli("demo", "--store", "my demo").stdout
    assert "tracestore compare demo-2 demo-2-fixed --spec 'my demo/demo_spec.py' --store 'my demo'" in out
    assert Path("my demo/demo.zip").read_text() == "mine"
