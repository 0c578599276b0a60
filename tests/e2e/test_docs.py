"""The docs' examples run, and the docs cover the public surface."""

import contextlib
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from readers import BROUGHT, MCP_HELLO
from support import FIXTURES, ROOT, THOROUGH, cli, program, python
from surface import commands
from tracestore.events.lines import ENVELOPE, EVENT_TYPES
from tracestore.index.descriptions import COMMON, DESCRIPTIONS, describe
from tracestore.values.scalars import CODECS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS_NO_SHELL = re.compile(r"""tracestore( +([\w./:=,@%+-]|'[^']*'|"[^"$`\\]*")+)*( +#.*)?""")


def page(name):
    return (ROOT / "docs/reference" / name).read_text()


def row(text, first_cell):
    return next(line for line in text.splitlines() if line.startswith(f"| `{first_cell}"))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The folder that `make demo` leaves, and what it prints. `make test` has done its set-up."""
    folder = tmp_path_factory.mktemp("demo")
    (folder / ".venv").symlink_to(sys.prefix)
    make = [program("make"), "--file", ROOT / "Makefile", "--old-file", ".venv/.installed", "demo"]
    environment = {name: value for name, value in os.environ.items() if name != "TRACESTORE_DIR"}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    printed = subprocess.run([*make, "--no-print-directory"], cwd=folder, env=environment, check=True, **output).stdout
    return folder / ".tracestore", printed


@pytest.fixture
def shell(request, monkeypatch):
    """Runs a line of an example, and gives what it printed. One that ends in `&` is a server, until the test ends."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("BROWSER", "true")

    def run(line):
        if line == "tracestore demo":
            shutil.copytree(request.getfixturevalue("demo")[0], ".tracestore")
            return ""
        if line.endswith("takes about a minute") and not THOROUGH:
            return ""
        if server := re.match(r"(.*) &( +#.*)?$", line):
            return serve(server[1])
        typed = MCP_HELLO if line.startswith("tracestore mcp") else ""
        status = int(line.partition("# exits ")[2][:1] or 0)
        if NEEDS_NO_SHELL.fullmatch(line) and not (THOROUGH or request.node.name.endswith("[README.md]")):
            done = cli(*shlex.split(line, comments=True)[1:], status=status, input=typed, agent_crashes=True)
        else:
            done = subprocess.run(["bash", "-o", "pipefail", "-c", line], input=typed, capture_output=True, text=True)
        assert done.returncode == status, line + done.stdout + done.stderr
        return done.stdout + done.stderr

    def serve(line):
        process = subprocess.Popen(["bash", "-c", f"exec {line}"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        servers.append(process)
        if port := re.search(r"--port (\d+)", line):
            while not is_listening(int(port[1])):
                assert process.poll() is None, line
                time.sleep(0.05)
        elif line.startswith("tracestore view"):
            assert process.stdout.readline().startswith(b"http://127.0.0.1:"), line

    servers = []
    yield run
    ended_early = [server.args for server in servers if server.poll() is not None]
    for server in reversed(servers):
        server.terminate(), server.communicate(timeout=60)
    assert not ended_early


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.slow
@pytest.mark.parametrize("path", [path for path in PAGES if BLOCK.search(path.read_text())], ids=lambda path: path.name)
def test_examples_run(path, tmp_path, model, shell):
    """A page's blocks run in order in one folder. A block of code that starts with a file name is saved."""
    if path.parent.name == "reference":  # Every other page is for a reader who has only the wheel.
        shutil.copytree(FIXTURES, tmp_path / "fixtures")
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
    program("zstd"), program("jq")
    with contextlib.ExitStack() as stack:
        placeholders = BROUGHT[path.name](stack) if path.name in BROUGHT else {}
        names, printed = {}, None
        for language, code in BLOCK.findall(path.read_text()):
            if language in ("python", "yaml", "bash") and (named := re.match(r"# (\w+\.(?:py|yaml|sh))\n", code)):
                (tmp_path / named[1]).write_text(code)
            elif language == "python":
                exec(compile(code, path.name, "exec"), names)
            elif language == "sh":
                for line in code.splitlines():
                    printed = shell(re.sub(r"[\w$-]+", lambda word: placeholders.get(word[0], word[0]), line))
            elif language == "output":
                assert code in printed


@pytest.mark.parametrize(
    ("run", "compare", "new_passes", "step"),
    [(0, 0, 5, 0), (1, 0, 1, 0), (1, 0, 0, 1), (1, 1, 5, 1), (1, 3, 5, 3), (2, 0, 5, 2), (3, 0, 5, 3)],
)
def test_the_step_for_ci_passes_only_on_runs_that_it_made(run, compare, new_passes, step):
    [script] = [code for language, code in BLOCK.findall(page("../guides/gate-a-change.md")) if language == "bash"]
    passes = {"same": 0, "new": new_passes}
    report = json.dumps({"scenarios": [{"change": change, "candidate": {"passed": n}} for change, n in passes.items()]})
    stand_in = f"""tracestore() {{ [ $1 = run ] && echo "$@" && return {run}; echo '{report}'; return {compare}; }}\n"""
    first, second = (subprocess.run(["sh", "-c", stand_in + script], capture_output=True) for _ in range(2))
    assert first.returncode == step and first.stdout != second.stdout


def test_a_reference_page_says_where_its_files_are():
    texts = {path.name: path.read_text() for path in (ROOT / "docs/reference").glob("*.md")}
    using = {name for name, text in texts.items() if re.search("(fixtures|examples)/", text)}
    assert {name for name in using if "are in tracestore's repository" not in texts[name]} == set()


def test_only_set_up_is_left_out_of_the_examples_that_run():
    blocks = [code for path in PAGES for language, code in BLOCK.findall(path.read_text()) if language == "console"]
    programs = {line.split()[1] for code in blocks for line in code.splitlines() if line.startswith("$ ")}
    assert programs == {"make", "sudo", "docker", "mkdir", "python3", ".venv/bin/python"}
    assert all(code.startswith("$ ") for code in blocks)


@pytest.mark.slow
def test_make_demo_tells_its_story_and_every_command_that_it_suggests_works(demo, shell):
    store, printed = demo
    story = [
        "3 violations in 3 of 12 runs",
        "First difference: tool result (refund)",
        "4 model calls and 3 tool calls from the log",
        "it violates refunds_once",
        "the swap lowers the failure rate",
        "The run was lost at event 9",
        "order-31  better  FLAKY 2/4  PASS 4/4",
        "9 of 12 runs succeeded (75.0%)",
        "All 12 runs and 180 events match the manifest",
    ]
    assert re.search(".*".join(map(re.escape, story)), printed, re.DOTALL)
    assert (
        "75.0%" in (store / "demo.html").read_text()
        and "(75.0%)" in cli("summary", "--store", store / "demo.zip").stdout
    )
    assert printed.endswith(f"Open the report: {(store / 'demo.html').as_uri()}\n")
    assert "refunds_once" in (store / "demo.html").read_text()
    shell("tracestore demo")
    for line in set(re.findall(r"(?m)^next: (.*)", printed)):
        shell(line + {"view": " &", "diff": "  # exits 1"}.get(line.split()[1], ""))


@pytest.mark.slow
def test_the_example_finds_its_bug():
    printed = python(
        f"import runpy; runpy.run_path({str(ROOT / 'examples' / 'flaky_agent.py')!r}, run_name='__main__')"
    )
    assert "pass^1 is 0.80, and pass^3 is 0.40" in printed
    assert "result.unit: C -> F" in printed


@pytest.mark.parametrize("path", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        text = ((path.parent / target) if target else path).read_text(errors="replace")
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]


def test_the_source_files_that_the_docs_name_exist():
    text = "".join(path.read_text() for path in (ROOT / "docs").rglob("*.md"))
    named = set(re.findall(r"`((?:tracestore|engine|cli|tests)/[\w/.]*)`", text))
    assert len(named) > 60 and [name for name in named if not (ROOT / name).exists()] == []


def test_every_command_and_option_is_documented():
    text = page("commands.md")
    shared = {name.lower(): flags for name, flags in re.findall(r"(?m)^\*(.*)\* stands for (.*)", text)}
    shared["selection"] = text.partition("## Selection")[2]
    for name, command in commands():
        cell = re.search(rf"(?m)^\| `{name}[ `].*? \|(.*?)\|", text)[1]
        documented = " ".join(shared.get(part.strip(), part) for part in cell.split(","))
        options = {flag for one in command.params for flag in one.opts + one.secondary_opts if flag.startswith("--")}
        assert options - {"--json", "--store"} == set(re.findall(r"`(--[\w-]+)", documented)), name


def test_every_view_and_column_is_documented(store):
    text, views = page("querying.md"), store.views()
    assert views.keys() == DESCRIPTIONS.keys()
    for view, columns in views.items():
        about, described = DESCRIPTIONS[view]
        assert list(described) == [name for name in columns if name in described or name not in COMMON]
        rows = "".join(f"| `{name}` | {describe(view, name)} |\n" for name in columns)
        assert f"### `{view}`\n\n{about}.\n\n| Column | Holds |\n|---|---|\n{rows}\n" in text, view


def test_every_event_field_and_tag_is_specified():
    text = page("format.md")
    for name, kind in EVENT_TYPES.items():
        assert set(kind.__struct_fields__) - {*ENVELOPE, "redacted", "extra"} <= set(
            re.findall(r"\w+", row(text, name + "`"))
        )
    assert all(f"`{tag}`" in text.partition("## Values")[2] for tag in CODECS)
