"""The demo, in a folder of the user's."""

from pathlib import Path

from support import cli, cli_json


def test_a_second_demo_leaves_the_first_alone_and_its_archive_agrees_with_its_report():
    Path("my demo").mkdir()
    Path("my demo/demo.zip").write_text("mine")
    out = cli("demo", "--store", "my demo").stdout
    assert "tracestore compare demo-2 demo-2-fixed --spec 'my demo/demo_spec.py' --store 'my demo'" in out
    assert Path("my demo/demo.zip").read_text() == "mine"
    assert out.count("succeeded (75.0%)") == 2 and "summary: holds" in out
    assert "75.0%" in Path("my demo/demo-2.html").read_text()
    assert cli_json("summary", "--store", "my demo/demo-2.zip")["success_rate"] == 0.75
    assert cli_json("summary", "--store", "my demo", "--campaign", "demo-2")["success_rate"] == 1
