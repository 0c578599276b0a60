"""Helpers that the tests share."""

import contextlib
import functools
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import zstandard
from hypothesis import strategies as st

import in_process
from tracestore.engine.scenarios.scenario import plain_faults

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "fixtures"
AGENTS = FIXTURES / "agents"
IMPORTS = FIXTURES / "imports"
EXAMPLES = ROOT / "examples" / "campaigns"
RESEARCH = EXAMPLES / "research.py"
COMMAND = str(Path(sys.executable).with_name("tracestore"))
THOROUGH = bool(os.environ.get("TRACESTORE_THOROUGH"))
"""Whether tests that try a sample of their cases, to fit CI, try them all. `make thorough` sets it."""


def pairings(many, few):
    """Every pair under `make thorough`, and otherwise each of `many` once, with each of `few` in turn."""
    return list(itertools.product(many, few) if THOROUGH else zip(many, itertools.cycle(few)))


def cli(*words, status=0, agent_crashes=False, installed=False, timeout=120, **options):
    """Run the command in this process, and check its exit status. No input may make it show a traceback.

    `installed` starts the installed command instead, for a test whose subject is the process itself.
    """
    run = functools.partial(subprocess.run, capture_output=True, text=True) if installed else in_process.run
    options = options if "input" in options else {"stdin": subprocess.DEVNULL, **options}
    done = run([COMMAND, *map(str, words)], timeout=timeout, **options)
    assert agent_crashes or "Traceback (most" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def cli_json(*words, **options):
    own = words.index("--") if "--" in words else len(words)
    return json.loads(cli(*words[:own], "--json", *words[own:], **options).stdout)


def python(script, *arguments, **options):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def script(text, name="agent.py"):
    """Save a program, and give the command that runs it."""
    Path(name).write_text(textwrap.dedent(text))
    return [sys.executable, name]


def newest(store, origin):
    return store.trace(store.select(where=f"origin = '{origin}' AND outer_run_id IS NULL", origins=["all"])[-1])


def program(name):
    if (path := shutil.which(name)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


@contextlib.contextmanager
def cluster(**environment):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    dask, local = (
        [sys.executable, "-m", "dask"],
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    commands = [[*dask, "scheduler", *local, "--port", str(port)]]
    commands += [[*dask, "worker", f"tcp://127.0.0.1:{port}", *local, "--nthreads", "1", "--no-nanny"]] * 2
    environment = {**os.environ, **environment}
    processes = [subprocess.Popen(command, env=environment, cwd="/", stderr=subprocess.DEVNULL) for command in commands]
    try:
        yield f"tcp://127.0.0.1:{port}", processes[1:]
    finally:
        for process in processes:
            process.kill(), process.wait()


def segments(store):
    return sorted((store.path / "segments").iterdir())


def stored_text(store):
    """Everything in the segments of a closed store, decompressed."""
    texts = []
    for path in segments(store):
        with zstandard.ZstdDecompressor().stream_reader(path.read_bytes(), read_across_frames=True) as reader:
            texts.append(reader.read().decode())
    return "".join(texts)


def indexed_text(store):
    """Every value in every file of the index, old generations included."""
    import duckdb

    paths = (store.path / "index").glob("generation-*/*/*.parquet")
    with duckdb.connect() as plain:
        return str([plain.read_parquet(str(path)).fetchall() for path in paths])


def dump(store):
    """Every row of every view."""
    return {view: store.sql(f"FROM {view} ORDER BY ALL").fetchall() for view in store.views()}


def calling(tool, call_id="call_1", text=None, **args):
    """An assistant message that asks for a tool."""
    call = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": json.dumps(args)}}
    return {"role": "assistant", "content": text, "tool_calls": [call]}


_hashable = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(10**5000), 10**5000).map(lambda number: number // 10**4600),
    st.floats(allow_nan=False),
    st.text(st.characters(exclude_categories=())),
    st.sampled_from(["$py", "\0", "\u2028", "\ud83d\ude00"]),
    st.binary(),
    st.dates(),
    st.datetimes(timezones=st.none() | st.timezones()),
    st.times(),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.uuids(),
    st.complex_numbers(allow_nan=False),
)

values = st.recursive(
    _hashable | st.floats() | st.binary().map(bytearray),
    lambda inner: st.one_of(
        st.lists(inner, max_size=4),
        st.lists(inner, max_size=4).map(tuple),
        st.dictionaries(st.text(max_size=4) | _hashable, inner, max_size=4),
        st.sets(_hashable, max_size=3),
        st.frozensets(_hashable, max_size=3),
    ),
    max_leaves=10,
)


def exactly(value):
    """A form that is equal only for values of the same types and the same content, NaN and -0.0 included."""
    if isinstance(value, dict):
        return "dict", [(exactly(key), exactly(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value).__name__, list(map(exactly, value))
    if isinstance(value, set | frozenset):
        return type(value).__name__, sorted(repr(exactly(item)) for item in value)
    return hex(value) if type(value) is int else repr(value)


def scenario_faults(scenario):
    return [(target, fault["kind"], fault["at_call"]) for target, fault in plain_faults(scenario)]


def totals(store, trace):
    """A run's tokens as its trace, SQL and a summary give them. They agree if there is one pair."""
    from tracestore import engine

    [row] = store.sql("SELECT input_tokens, output_tokens FROM runs WHERE run_id = ?", [trace.id])
    return {row, *((one.input_tokens, one.output_tokens) for one in (trace, engine.summarize(store, [trace.id])))}
