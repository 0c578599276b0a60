"""Importing: tau-bench, chat and Manifold files, however they were saved, and bad input."""

import gzip
import json
import random
import shutil
import tempfile
from itertools import pairwise
from pathlib import Path

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from saving import SAVES

import tracestore
from support import FIXTURES, IMPORTS, THOROUGH, cli, cli_json, python, segments
from tracestore import engine
from tracestore.cli.reports.conversation import Entries, own_seqs
from tracestore.cli.reports.terminal import entry_lines
from tracestore.importers.stream import JsonStream, plain
from tracestore.values import encode

FILES = {"chat.jsonl": 4, "manifold.jsonl": 1, "tau_bench.json": 4, "tau2.json": 3}
OTHERS = [
    FIXTURES / "formats" / name
    for name in (
        "inspect/bridged.json",
        "anthropic/pairs.json",
        "anthropic/conversations.jsonl",
        "claude-code/session.jsonl",
    )
]
CHAT_LINE = b'{"messages": [{"role": "user", "content": "hello"}]}\n'


def imported(store, name):
    report = store.import_files(IMPORTS / name)
    assert not report.errors
    return list(store.traces())


def test_openai_chat(store):
    first, legacy, unanswered, twin = imported(store, "chat.jsonl")
    assert [(call.tool, call.args, call.result, call.ok, call.witnessed) for call in first.tool_calls] == [
        ("find_book", {"title": "Middlemarch"}, "shelf 4", None, False),
        ("find_book", {"title": "Persuasion"}, "on loan", None, False),
        ("reserve", '{"title": "Persuasion"', "reserved", None, False),
    ]
    source = json.loads((IMPORTS / "chat.jsonl").read_text().split("\n")[0])
    last = first.model_calls[-1]
    assert (last.request, last.response) == (
        {"messages": source["messages"][:-1], "tools": source["tools"]},
        source["messages"][-1],
    )
    assert (last.reconstructed, first.start.extra) == (True, {"split": "train"})
    assert first.output == "Middlemarch is on shelf 4. I have reserved Persuasion."
    assert (legacy.tool_calls[0].result, unanswered.tool_calls[0].end_seq) == ("3 renewed", None)
    assert twin.id != unanswered.id
    query = "SELECT DISTINCT source, origin, started_at, terminal_reason, input_tokens, cost FROM runs"
    assert store.sql(query).fetchall() == [("chat.jsonl", "imported", None, None, None, None)]
    assert store.sql("SELECT list(ordinal ORDER BY logged_at) FROM runs").fetchone() == ([0, 1, 2, 3],)


def test_tau_bench(store):
    traces = imported(store, "tau_bench.json")
    assert [(t.scenario_id, t.trial, t.scores["reward"], t.terminal_reason) for t in traces] == [
        ("0", 0, 1, "completed"),
        ("0", 1, 0, "completed"),
        ("1", 0, 1, "completed"),
        ("1", 1, 0, "budget_steps"),
    ]
    assert [(call.ok, call.error) for call in traces[1].tool_calls] == [(True, None), (False, "Error: no such loan")]


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["file", "simulations first", "folder"])
def test_tau2(store, tmp_path, layout):
    results = json.loads((IMPORTS / "tau2.json").read_text())
    (tmp_path / "in" / "simulations").mkdir(parents=True)
    if layout == "folder":
        for simulation in results.pop("simulations"):
            (tmp_path / "in" / "simulations" / f"{simulation['id']}.json").write_text(json.dumps(simulation))
    (tmp_path / "in" / "results.json").write_text(
        json.dumps(dict(reversed(results.items())) if " " in layout else results)
    )
    assert not store.import_files("in").errors
    solved, stopped, broken = store.traces()
    assert [(call.tool, call.ok) for call in solved.tool_calls] == [("get_card", False)]  # Not the user's own call.
    assert (len(solved.model_calls), solved.input_tokens, solved.output_tokens, solved.cost) == (2, 95, 10, 0.25)
    assert (solved.agent, solved.task, solved.tags) == ("scripted", "Your card does not scan.", {"domain": "library"})
    assert (solved.start.ts, solved.duration_ms) == (None, 1500)
    assert (stopped.terminal_reason, broken.terminal_reason, broken.scores) == ("budget_steps", "aborted", {})
    summary = engine.summarize(store)
    assert (summary.success_rate, summary.unknown) == (0.5, 1)


def test_manifold(store):
    [trace] = imported(store, "manifold.jsonl")
    assert (trace.agent, trace.seed, trace.trial, trace.scenario_id, trace.cost_calls) == (
        "desk.clerk",
        11,
        2,
        "0c0ffee0c0de",
        2,
    )
    assert [(call.ok, call.fault, call.witnessed) for call in trace.tool_calls] == [
        (False, "timeout", True),
        (True, "garbage", True),
    ]
    assert store.sql("SELECT target, kind FROM faults ORDER BY seq").fetchall() == [
        ("find_book", "timeout"),
        ("find_book", "garbage"),
    ]
    assert store.sql("SELECT n_model_calls FROM runs").fetchall() == [(None,)]
    assert (trace.output, trace.answer.text) == (["Emma", "#%&garbled"], "('Emma', '#%&garbled')")


def test_unknown_records_and_values_that_json_lacks_are_kept(store, tmp_path):
    lines = (IMPORTS / "manifold.jsonl").read_text().split("\n")
    lines.insert(1, '{"kind": "mood", "level": NaN, "text": "\\ud800\u2028", "big": 123456789012345678901234567890}')
    (tmp_path / "new.jsonl").write_text("\n".join(lines), encoding="utf-8")
    store.import_files("new.jsonl")
    record = store.trace("last").events[1].record
    assert repr(record) == repr(
        {"kind": "mood", "level": float("nan"), "text": "\ud800\u2028", "big": 123456789012345678901234567890}
    )


@pytest.mark.slow
@pytest.mark.parametrize("path", [*(IMPORTS / name for name in FILES), *OTHERS], ids=lambda path: path.name)
def test_a_file_saved_another_way_is_the_same_runs(store, tmp_path, path):
    (folder := tmp_path / "my traces").mkdir()
    for how, save in SAVES.items():
        (folder / how).write_bytes(save(path.read_bytes()))
    runs = store.import_files(path).runs
    assert runs == FILES.get(path.name, runs) > 0
    report = store.import_files(folder)
    assert (report.runs, report.duplicates, report.errors, report.skipped) == (0, runs * len(SAVES), [], [])
    assert len(segments(store)) == 1


def test_a_grown_file_adds_only_its_new_runs(store, tmp_path):
    for copies, expected in [(2, (2, 0)), (3, (1, 2))]:
        (tmp_path / "chat.jsonl").write_bytes(CHAT_LINE * copies)
        report = store.import_files("chat.jsonl")
        assert (report.runs, report.duplicates) == expected


_MANIFOLD = (IMPORTS / "manifold.jsonl").read_bytes()

BAD = {
    "empty": (b" \n", 1, "empty"),
    "empty array": (b"[]", 1, "does not start with a JSON object"),
    "prose": (b"Dear reader,", 1, "format is not known"),
    "other json": (b'{"name": "x"}', 1, "has the keys name"),
    "broken line": (CHAT_LINE * 2 + b'{"messages": oops}\n' + CHAT_LINE, 3, "invalid JSON"),
    "cut line": (CHAT_LINE + CHAT_LINE[:45], 2, "truncated"),
    "cut line before others": (CHAT_LINE + CHAT_LINE[:14] + b"\n" + CHAT_LINE * 3, 2, "truncated"),
    "cut array": ((IMPORTS / "tau_bench.json").read_bytes()[:-3], 5, "truncated"),
    "no terminal": (b"".join(_MANIFOLD.splitlines(keepends=True)[:4]), 4, "no `terminal` line"),
    "wrong type": (_MANIFOLD.replace(b'"ok":true', b'"ok":[]'), 6, "`ok`"),
    "orphan result": (_MANIFOLD.replace(b'"step":2,"tool":"find_book","args"', b'"tool":"x","args"'), 6, "has no call"),
    "no role": (CHAT_LINE + b'{"messages": [7]}', 2, "none with a role"),
    "not a record": (CHAT_LINE + b"\n42\n", 3, "not a conversation"),
    "latin-1": (CHAT_LINE + CHAT_LINE.replace(b"hello", b"caf\xe9"), 2, "not UTF-8"),
    "cut gzip": (gzip.compress(CHAT_LINE * 3)[:-6], None, "gzip data is truncated"),
    "cut zstd": (zstandard.compress(CHAT_LINE * 3)[:-2], None, "zstd data is truncated"),
    "deep": (CHAT_LINE + b'{"messages": ' + b"[" * 300 + b"]" * 300 + b"}", 2, "200 levels"),
    "very deep": (b"[" * 1_000_000, 1, "200 levels"),
    "long number": (CHAT_LINE + b'{"messages": ' + b"9" * 5000 + b"}", 2, "4,300 digits"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", BAD)
def test_a_bad_file_names_its_line_and_cause_and_adds_nothing(store, tmp_path, case):
    data, line, cause = BAD[case]
    (tmp_path / "bad.jsonl").write_bytes(data)
    report = store.import_files([IMPORTS / "manifold.jsonl", "bad.jsonl", IMPORTS / "tau2.json"])
    [error] = report.errors
    assert (error.path, error.line) == ("bad.jsonl", line or error.line)
    assert cause in error.cause
    assert report.runs == len(store.select()) == 4


@pytest.mark.slow
def test_the_command_exits_2_and_counts_the_good_files(tmp_path):
    (tmp_path / "bad.jsonl").write_bytes(BAD["broken line"][0])
    done = cli("import", "bad.jsonl", "absent.json", IMPORTS / "chat.jsonl", "--json", "--campaign", "c", status=2)
    assert "bad.jsonl, line 3: invalid JSON" in done.stderr
    assert "absent.json: No such file" in done.stderr
    assert json.loads(done.stdout)["runs"] == len(cli_json("runs", "--campaign", "c")) == 4
    assert "not a tau-bench result" in cli("import", IMPORTS / "chat.jsonl", "--format", "tau-bench", status=2).stderr
    assert "choose from" in cli("import", IMPORTS, "--format", "nope", status=2).stderr
    assert cli_json("import", "/dev/stdin", input=CHAT_LINE.decode())["runs"] == 1


def test_in_a_folder_side_files_are_skipped_and_broken_traces_are_not(store, tmp_path):
    shutil.copytree(IMPORTS, "in")
    for name, data in {"README.md": b"[a link](x)", "plot.png": b"\x89PNG", "config.json": b'{"a": 1}'}.items():
        (tmp_path / "in" / name).write_bytes(data)
    (tmp_path / "in" / "cut.jsonl").write_bytes(CHAT_LINE[:30])
    (tmp_path / "in" / "damaged.jsonl").write_bytes(b"xx" + CHAT_LINE)
    (tmp_path / "none").mkdir()
    report = store.import_files(["in", "none"])
    assert (report.runs, len(report.skipped)) == (12, 3)
    assert [Path(error.path).name for error in report.errors] == ["cut.jsonl", "damaged.jsonl", "none"]


@pytest.mark.slow
@pytest.mark.parametrize("filler", [b" ", b"\0", CHAT_LINE])
def test_a_bomb_is_refused(store, tmp_path, filler):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(filler * (2**24 // len(filler))) * 20)
    [error] = store.import_files("bomb.gz").errors
    assert "decompression bomb" in error.cause


@pytest.mark.slow
def test_a_40_mb_result_is_imported(store, tmp_path):
    record = json.loads((IMPORTS / "tau_bench.json").read_text())[0]
    record["traj"][3]["content"] = "x" * 40_000_000
    (tmp_path / "large.json.gz").write_bytes(gzip.compress(json.dumps([record]).encode(), 1))
    assert store.import_files("large.json.gz").runs == 1
    assert len(store.trace("last").tool_calls[0].result) == 40_000_000


@pytest.mark.slow
def test_a_full_disk_during_import_leaves_the_store_as_it_was(store):
    store.import_files(IMPORTS / "manifold.jsonl")
    before = segments(store)
    script = """
        import resource, sys, tracestore
        store = tracestore.open()
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, -1))
        try:
            store.import_files(sys.argv[1])
        except tracestore.StoreError as error:
            print(error)
    """
    assert "cannot write to the store" in python(script, IMPORTS)
    assert segments(store) == before


_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(_json, max_size=6), st.integers(4, 40), st.booleans())
def test_the_stream_agrees_with_json_wherever_its_pieces_end(tmp_path, items, piece_bytes, ascii_only):
    path = tmp_path / "items.json"
    path.write_text(json.dumps(items, indent=1, ensure_ascii=ascii_only), encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tracestore.files.reading._CHUNK_BYTES", piece_bytes)
        assert list(JsonStream(path).records()) == items


@pytest.mark.parametrize("text", ["1", "NaN", "1e999", "9" * 400, '"\\ud800"', '{"\\udfff": 1}', '{"$py": "set"}'])
def test_the_quick_plain_form_is_the_usual_one(text):
    parsed = json.loads(f'{{"a": [true, null, {text}]}}')
    assert plain(parsed) == encode(parsed)


def _places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from _places(item)


_MUTATED = [*(IMPORTS / name for name in FILES), *OTHERS]


@pytest.mark.slow
@settings(max_examples=6 if THOROUGH else 2)
@given(st.integers())
def test_no_wrong_value_in_any_field_crashes_an_importer_or_a_reader(tmp_path, seed):
    rng, folder = random.Random(seed), Path(tempfile.mkdtemp(dir=tmp_path))
    wrong = [None, True, -1, 10**30, 10**400, 1e308, float("nan"), "", "\ud800", [], [None], [[]], {}, {"$py": 1}]
    for number in range(120):
        records = list(JsonStream(rng.choice(_MUTATED)).records())
        owner, key = rng.choice([place for record in records for place in _places(record)])
        owner[key] = rng.choice(wrong)
        (folder / f"{number}.json").write_text("\n".join(map(json.dumps, records)))
    store = tracestore.open(folder / ".store")
    assert all(error.line for error in store.import_files(folder).errors)
    traces = list(store.traces())
    assert not [unjudged for unjudged in engine.check(traces, engine.BUILTIN_INVARIANTS).unknown if unjudged.raised]
    assert engine.summarize(store).runs == len(traces)
    assert store.sql("SELECT count(payload) = count(*), max(ts) FROM events").fetchone()[0]
    for one, other in pairwise(traces):
        engine.diff(one, other).to_json()
        entries = Entries(one, full=False).at(own_seqs(one))
        assert [line for entry in entries for line in entry_lines(entry, "", 80)]
