"""Patches, commits and gaps in the terminal and in the viewer."""

import subprocess
from pathlib import Path

import pytest

from run_making import call, changed, gap, stored
from support import cli, cli_json, program
from tracestore import engine, events
from tracestore.cli.viewer.pages import diff, run
from tracestore.cli.viewer.rendering import render
from tracestore.cli.viewer.site import Site
from tracestore.values import encode

HOSTILE = b"-- \x1b[2J<script>\n"


@pytest.fixture
def busy(store):
    lines = b"".join(b"line %d\n" % number for number in range(50))
    return stored(
        store,
        call("write", changed("calc.py", HOSTILE, lines), changed("cache.db", None, b"x", ignored=True)),
        events.GitChanged(refs=[["refs/heads/main", "a" * 40, "b" * 40]], commits=[["b" * 40, "Fix add"]]),
        events.Objects(objects=encode([["b" * 40, "commit", b"inside an object"]])),
        events.Effect(kind="process", target="git"),
        events.Effect(kind="refused", target="db:5432"),
        gap("tool_calls"),
    )


@pytest.mark.slow
def test_show(busy):
    folded, whole = cli("show", busy).stdout, cli("show", busy, "--full").stdout
    for text in (
        "modified  calc.py",
        "--- \\x1b[2J<script>",
        "+line 0",
        "Fix add",
        "refused: db:5432",
        "hide tool calls",
    ):
        assert text in folded
    assert "process: git" in whole and "process: git" not in folded
    assert "+line 49" in whole and "+line 49" not in folded and "32 more lines" in folded
    assert not any(text in whole for text in ("\x1b", "cache.db", "inside an object"))
    logged = cli_json("show", busy)["events"]
    assert "+line 49" in logged[3]["patch"] and "after" not in logged[3] and "inside an object" not in str(logged)


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--view", "debug"], ["--view", "debug", "--jsonl"]])
def test_watch(busy, options):
    printed = cli("watch", "--since", "1h", "--count", "1", *options).stdout
    assert "calc.py" in printed and "a connection was not captured" in printed
    assert "line 0" not in printed and "inside an object" not in printed


@pytest.mark.slow
def test_diff_shows_patches_after_an_earlier_difference(store):
    a, b = (stored(store, call("write", changed("f", b"0\n", b"%d\n" % n), n=n)) for n in (1, 2))
    printed = cli("diff", a, b, status=1).stdout
    assert printed.index("First difference: arguments") < printed.index("    +1\n") < printed.index("    +2\n")
    [file] = cli_json("diff", a, b, status=1)["files"]
    assert file["path"] == "f" and file["b"]["patch"].endswith("-0\n+2\n")
    site = Site(store)
    assert (
        '<span class="green">+2</span>' in render(site, [diff.page(site, {"a": a, "b": b})]).partition('id="files"')[2]
    )


def test_diff_and_check_with_a_gap(busy):
    assert "are identical" not in cli("diff", busy, busy, status=3).stdout
    assert "calc.py was modified" in cli("check", "--invariant", "never touch calc.py", status=1).stdout
    assert "never occurs" not in cli("check", "--invariant", "never touch migrations/").stderr


def test_the_run_page(store, busy):
    site = Site(store)
    page = render(site, [run.page(site, {"id": busy})])
    assert '<span class="green">+line 49</span>' in page and "Fix add" in page and "\\x1b[2J&lt;script&gt;" in page
    assert "a connection was not captured" in page and "inside an object" not in page


def test_rules_read_what_the_watcher_logs(store):
    Path("project/app/.venv").mkdir(parents=True), Path("project/app/.venv/pyvenv.cfg").touch()
    subprocess.run([program("git"), "init", "--quiet", "project"], check=True)
    cli("record", "--store", store.path, "--", "sh", "-c", "echo 1 > ../notes", cwd="project/app")
    rules = [f"never touch {path}" for path in ("../notes", "../other", "../../outside", ".venv/lib/")]
    report = engine.check(store.traces(), map(engine.protocol_from, rules))
    assert [one.invariant for one in report.violations] == rules[:1]
    assert [one.invariant for one in report.unknown] == rules[2:]
