"""The bundle's files: every rule and limit, the reader, the writer, the definitions and the schemas."""

import base64
import hashlib
import json
import os
import shutil
import tracemalloc
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import ROOT, cli, cli_json
from tracestore import InputError
from tracestore.engine import Bundle, BundleWriter, known_programs, validate_bundle
from tracestore.engine.bundles.fields import limits
from tracestore.engine.bundles.format.json_schemas import SCHEMA_NAMES, made_schema, schema_text
from tracestore.engine.bundles.format.models import Case, check_case, check_tool
from tracestore.engine.bundles.format.writer import write_bundle
from tracestore.engine.bundles.programs.definition import find_definition, read_definition
from tracestore.files.writing import new_folder

EXAMPLES = ROOT / "examples" / "bundles"
PROGRAMS = {program.id: program for program in known_programs()}
DIGEST = hashlib.sha256(b"hello").hexdigest()
REF = f"sha256:{DIGEST}"
ABOUT = {"tool": "t", "family": "other", "program": "gzip", "budget_s": 21600}
SCHEMAS = {name: jsonschema.Draft202012Validator(json.loads(schema_text(name))) for name in SCHEMA_NAMES}


def b64(text):
    return base64.b64encode(text.encode()).decode()


def case(**members):
    return {"id": "a", "t_ms": 0, "argv": []} | members


def entry(path, kind="file", **members):
    return {"path": b64(path), "kind": kind} | ({"blob": REF} if kind in ("file", "fifo", "tty") else {}) | members


def link(path, target):
    return entry(path, "symlink", target=b64(target))


def tool(program_id="gzip", /, **members):
    return {
        "schema": "agent-software-testing/tool@0.1",
        "tool": {"name": "t", "family": "other"},
        "program": {"id": program_id, "source_sha256": PROGRAMS[program_id].source.sha256},
        "track": "open",
        "repeat": 1,
        "budget": {"wall_s": 21600},
    } | members


def bundle(*lines, about=None):
    """A line that is bytes is written as it is."""
    (folder := Path("bundle")).joinpath("blobs").mkdir(parents=True, exist_ok=True)
    (folder / "blobs" / DIGEST).write_bytes(b"hello")
    (folder / "tool.json").write_text(json.dumps(about or tool()))
    lines = [line if isinstance(line, bytes) else json.dumps(line).encode() + b"\n" for line in lines]
    (folder / "cases.jsonl").write_bytes(b"".join(lines))
    return folder


def errors(folder, **options):
    return list(map(str, validate_bundle(folder, **options).errors))


GOOD = [
    {"id": "A" + "._-z" * 15 + "999", "timeout_ms": 1, "origin": "é" * 64, "stdin": None, "stdin_tty": False},
    {"stdin": REF, "stdin_atime": -(2**63), "stdin_mtime": 2**63 - 1, "origin": None, "cwd": "Lg=="},
    {"stdin": REF, "stdin_pipe": True, "stdin_tty": False, "argv": [""] * 256},
    {"argv": [b64("x" * 131_071), b64("y")], "env": {"A": b64("x" * 131_069)}},
    {"env": {name: b64("http://user@host:80/a:b@c") for name in ("LANG", "LC_ALL", "TZ", "path", "ld_x", "LDFLAGS")}},
    {"files": [entry("a", mode="600"), entry("b", "fifo", mode="0000"), entry("c", "tty"), link("d/e", "../f/../g")]},
    {"files": [entry("a/b/c"), entry("a", "dir", mode="0100")], "cwd": b64("a/b")},
    {"files": [entry("/".join("a" * 64)), entry("/".join(["x" * 255] * 3 + ["y" * 254, "z"]))]},
]
BAD_SHAPES = [
    ({"id": "-a"}, "`id` is"),
    ({"id": "a" * 65}, "`id` is"),
    ({"t_ms": -1}, "least allowed is 0"),
    ({"t_ms": True}, "Write an integer"),
    ({"timeout": 5}, "or write `timeout_ms`"),
    ({"timeout_ms": 0}, "least allowed is 1"),
    ({"timeout_ms": 30_001}, "most allowed is 30,000"),
    ({"origin": "x" * 65}, "65 characters"),
    *(({"argv": [text]}, "base64") for text in ("-d", "LWQ", "LWR=", "LW Q=", "_w==", "é")),
    ({"argv": [""] * 257}, "257 items"),
    ({"stdin": DIGEST, "stdin_tty": True}, "`stdin` is"),
    ({"stdin_tty": True}, "without `stdin`"),
    ({"stdin_mtime": 0}, "without `stdin`"),
    ({"stdin": REF, "stdin_atime": None}, "is null"),
    ({"stdin": REF, "stdin_atime": 2**63}, "most allowed"),
    ({"stdin": REF, "stdin_tty": True, "stdin_pipe": True}, "both true"),
    ({"stdin": REF, "stdin_pipe": True, "stdin_atime": 1}, "only a file has them"),
    ({"files": [entry("a", "socket")]}, "no known `kind`"),
    ({"files": [entry("a", "dir", blob=REF)]}, "`files[0].blob` is not a member"),
    ({"files": [entry("a", "tty", mode="0644")]}, "`files[0].mode` is not a member"),
    ({"files": [entry("a", "fifo", mtime=1)]}, "`files[0].mtime` is not a member"),
    ({"files": [entry("a", "symlink")]}, "`files[0].target` is missing"),
    *(({"files": [entry("a", mode=mode)]}, "octal") for mode in (420, "4755", "0o644", None)),
    ({"files": [entry(str(n)) for n in range(65)]}, "65 items"),
    ({"env": {"1A": ""}}, "a name in `env`"),
    ({"env": {f"V{n}": "" for n in range(65)}}, "65 items"),
    *(({"env": {name: ""}}, "reserved") for name in ("PATH", "LD_", "GCOV_PREFIX", "Http_Proxy", "TSAN_OPTIONS")),
]
BAD_MEANINGS = [
    ({"t_ms": 1.0}, "fraction"),
    ({"id": "a\n"}, "`id` is"),
    ({"origin": "\ud800"}, "surrogate"),
    ({"env": {"\ud800": ""}}, "a name in `env`"),
    ({"argv": [b64("a\0")]}, "NUL"),
    ({"argv": [b64("x" * 131_072)]}, "131,072 bytes"),
    ({"argv": [b64("x" * 131_071), b64("yy")]}, "arguments total"),
    ({"env": {"A": b64("x" * 131_070)}}, "NAME=value"),
    ({"env": {name: b64("x" * 131_069) for name in "ABCDEFGH"}, "argv": [""]}, "with their NULs"),
    ({"env": {"A": b64("see ftp://me:secret@host/")}}, "password"),
    *(({"files": [entry(path)]}, "component") for path in ("a//b", "a/", ".", "a/../b", "x" * 256, "a/" * 64 + "a")),
    ({"files": [entry("/a")]}, "absolute"),
    ({"files": [entry("/".join(["x" * 255] * 4 + ["y"]))]}, "1,025 bytes"),
    ({"files": [entry("a"), entry("a", "dir")]}, "repeated"),
    ({"files": [entry("a/b/c"), link("a", "d")]}, "which is a symlink"),
    ({"files": [entry("a"), entry("a/b", "dir")]}, "which is a file"),
    ({"files": [link("a", "/etc")]}, "absolute"),
    ({"files": [link("a", "")]}, "empty"),
    ({"files": [link("a/b", "./../../a")]}, "leads out"),
    ({"cwd": b64("a")}, "not a directory"),
    ({"cwd": b64("a"), "files": [link("a", ".")]}, "not a directory"),
    ({"cwd": b64("a/b"), "files": [entry("a", "dir", mode="0677"), entry("a/b", "dir")]}, "cannot be entered"),
]


@pytest.mark.parametrize("members", GOOD)
def test_a_case_at_the_limits_is_valid_and_survives_a_round_trip(members):
    assert errors(bundle(case(**members))) == []
    [read] = Bundle("bundle").cases()
    assert Case.from_json(read.to_json()) == read
    assert SCHEMAS["case"].is_valid(case(**members)) and SCHEMAS["case"].is_valid(read.to_json())


@pytest.mark.parametrize(("members", "said"), BAD_SHAPES + BAD_MEANINGS)
def test_each_breach_is_reported_once(members, said):
    [error] = errors(bundle(case(**members)))
    assert error.startswith("cases.jsonl, line 1") and said in error
    with pytest.raises(InputError, match="line 1"):
        list(Bundle("bundle").cases())
    assert (members, said) not in BAD_SHAPES or not SCHEMAS["case"].is_valid(case(**members))


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (b'\xef\xbb\xbf{"id":"a","t_ms":0,"argv":[]}\n', "byte order mark"),
        ('{"id":"a"}\n{"id":"b"}\n'.encode("utf-16"), "UTF-16"),
        (b'{"id":"a","t_ms":0,"argv":[],"origin":"\xe9"}\n', "not UTF-8"),
        (b'{"id":"a","t_ms":0,"argv":[]}', "no line feed"),
        (b'{"id":"a","t_ms":0,"t_ms":0,"argv":[]}\n', "repeated"),
        (b'{"id":"a","t_ms":NaN,"argv":[]}\n', "NaN"),
        (b'{"id":"a","t_ms":1e3,"argv":[]}\n', "exponent"),
        (b'{"id":"a","t_ms":%b,"argv":[]}\n' % (b"9" * 5000), "5,000 characters"),
        (b'{"id":"a",}\n', "not JSON at column"),
        (b"[]\n", "Write an object"),
        (b" \r\n", "blank"),
        (b"[" * 100_000 + b"\n", "nested"),
        (b" " * limits.LINE_BYTES_MAX + b"{}\n", "over 8,388,608 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_json_is_strict(line, said):
    report = validate_bundle(bundle(line))
    assert len(report.errors) == 1 and said in str(report.errors[0])
    assert report.cases_jsonl_sha256 == hashlib.sha256(line).hexdigest()


def test_a_carriage_return_is_white_space_and_earns_one_warning():
    lines = [json.dumps(case(id=name, stdin=REF)).encode() + b"\r\n" for name in "ab"]
    report = validate_bundle(bundle(*lines))
    assert report.ok and ["CRLF" in warning.cause for warning in report.warnings] == [True]


def test_every_breach_is_reported_at_once():
    absent = "sha256:" + "0" * 64
    many = case(id="b", t_ms=1, argv=["?"], stdin=absent, files=[entry("x"), entry(".."), entry("x")], env={"HOME": ""})
    report = validate_bundle(bundle(case(t_ms=5), b"\n", many, case(t_ms=9), about=tool(repeat=0, extra=1)))
    assert [(error.file, error.line, error.case_id) for error in report.errors] == [
        *[("tool.json", None, None)] * 2,
        ("cases.jsonl", 2, None),
        (f"blobs/{'0' * 64}", None, "b"),
        *[("cases.jsonl", 3, "b")] * 5,
        ("cases.jsonl", 4, "a"),
    ]


def test_breaches_past_a_thousand_are_counted():
    report = validate_bundle(bundle(b"\n" * 1500))
    assert (len(report.errors), report.more_errors) == (1000, 500)


_json = st.recursive(
    st.sampled_from([None, True, 0, -1, 1.5, "", "YQ==", "Lg==", REF, "file", "dir", "symlink", "0644", "\udc80"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["path", "kind", "blob", "mode", "target", "é", "\ud800"]), inner)
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from([*Case.model_fields, "\ud800"]), _json, max_size=3))
def test_any_json_is_judged_and_what_is_valid_meets_the_schema(members):
    _, _, problems = check_case(case(**members))
    assert all(str(problem).encode() for problem in problems)
    assert problems or SCHEMAS["case"].is_valid(case(**members))


@pytest.mark.parametrize(
    ("members", "said"),
    [
        ({"schema": "agent-software-testing/tool@0.2"}, "tool@0.1"),
        ({"tool": {"name": "", "family": "other"}}, "is empty"),
        ({"tool": {"name": "t", "family": "human"}}, '"symbolic"'),
        ({"tool": {"name": "t", "family": "llm", "config_sha256": "A" * 64}}, "lowercase"),
        ({"budget": {"wall_s": 604_801}}, "604,800"),
        ({"budget": {"wall_s": 1, "cores": None}}, "is null"),
        ({"budget": {}}, "`budget.wall_s` is missing"),
        ({"resources": {"cpu_s": -1}}, "least"),
        ({"resources": {"input_token": 1}}, "`input_tokens`"),
        ({"track": "both"}, '"fixed" or "open"'),
    ],
)
def test_tool_json_is_closed(members, said):
    [error] = errors(bundle(about=tool(**members)))
    assert error.startswith("tool.json") and said in error
    assert not SCHEMAS["tool"].is_valid(tool(**members))
    with pytest.raises(InputError, match=r"tool\.json"):
        Bundle("bundle")


def test_the_program_must_be_known_and_pinned():
    own = tool(program={"id": "own", "source_sha256": PROGRAMS["gzip"].source.sha256})
    assert "bundle define" in errors(bundle(about=own))[0]
    Path("build").mkdir()
    Path("build/program.json").write_text(json.dumps(PROGRAMS["gzip"].to_json() | {"id": "own", "later": 1}))
    assert errors("bundle", build="build") == errors("bundle", program="build") == []
    assert "definition is of" in errors("bundle", program="grep")[0]
    assert "source_sha256" in errors(bundle(about=tool(program={"id": "gzip", "source_sha256": DIGEST})))[0]
    assert "no fixed track" in errors(bundle(about=tool(track="fixed")))[0]
    with pytest.raises(InputError, match="--program FILE"):
        find_definition("../gzip")


@pytest.mark.parametrize(
    ("program", "members", "count"),
    [
        ("libyaml", {"stdin": REF}, 0),
        ("libyaml", {}, 0),
        ("libyaml", {"stdin": REF, "stdin_pipe": True, "argv": [""], "env": {"A": ""}, "files": [entry("a")]}, 4),
        ("krep", {"argv": [b64("test"), b64("input")], "files": [entry("input", mode="0400")]}, 0),
        ("krep", {"argv": [b64("test"), b64("input")], "files": [entry("input", "fifo")], "stdin": REF}, 2),
        ("krep", {"argv": [b64("test"), b64("{input}")], "files": [entry("d", "dir")], "cwd": b64("d")}, 3),
    ],
)
def test_the_fixed_track(program, members, count):
    found = errors(bundle(case(**members), about=tool(program, track="fixed")))
    assert ["fixed track" in error for error in found] == [True] * count


@pytest.mark.parametrize("name", ["tool.json", "cases.jsonl", "blobs", f"blobs/{DIGEST}"])
@pytest.mark.parametrize("kind", ["link", "pipe", "missing", "other"])
def test_only_plain_files_are_opened(name, kind):
    path = bundle(case(stdin=REF)) / name
    moved = path.rename("moved").absolute()
    other = path.touch if name == "blobs" else path.mkdir
    {"link": lambda: path.symlink_to(moved), "pipe": lambda: os.mkfifo(path), "missing": list, "other": other}[kind]()
    [error] = errors("bundle")
    assert error.startswith(name) and (kind == "other" or kind in error)
    with pytest.raises(InputError):
        [Bundle("bundle").blob(read.stdin) for read in Bundle("bundle").cases()]


def test_a_case_and_a_bundle_have_a_size_limit(monkeypatch):
    folder = bundle(case(stdin=REF), case(id="b", stdin=REF, files=[entry("x")], argv=[b64("y")]))
    monkeypatch.setattr(limits, "CASE_BYTES_MAX", 10)
    monkeypatch.setattr(limits, "CASES_MAX", 1)
    assert [error.cause for error in validate_bundle(folder).errors] == [
        "there are over 1 cases",
        "stdin, the files, `argv` and `env` total 11 bytes",
    ]


def test_a_changed_or_vast_blob_is_refused():
    blob = bundle(case(stdin=REF), case(id="b", stdin=REF)) / "blobs" / DIGEST
    blob.write_bytes(b"jello")
    assert [(error.case_id, "hashes to" in error.cause) for error in validate_bundle("bundle").errors] == [
        ("a", True),
        ("b", True),
    ]
    os.truncate(blob, limits.BLOB_BYTES_MAX + 1)
    with pytest.raises(InputError, match="33,554,433 bytes"):
        Bundle("bundle").blob(REF)
    with pytest.raises(InputError, match="not a ref"):
        Bundle("bundle").blob("sha256:../tool.json")


def test_warnings_leave_a_bundle_valid():
    late = [case(id="b", t_ms=1000), case(id="c", t_ms=1001), case(id="d", t_ms=1002)]
    folder = bundle(case(argv=[""]), *late, about=tool("libyaml", budget={"wall_s": 1}))
    (folder / "README").touch()
    (folder / "blobs" / "x").touch()
    report = validate_bundle(folder)
    assert (report.ok, report.cases, report.beyond_budget) == (True, 4, 2)
    assert sorted((warning.file, warning.case_id or "") for warning in report.warnings) == [
        ("README", ""),
        (f"blobs/{DIGEST}", ""),
        ("blobs/x", ""),
        ("cases.jsonl", "a"),
        ("cases.jsonl", "c"),
        ("tool.json", ""),
    ]
    assert [error.case_id for error in validate_bundle(folder, strict=True).errors] == ["c", "d"]


def test_an_empty_bundle_needs_no_blobs():
    shutil.rmtree(bundle() / "blobs")
    report = validate_bundle("bundle")
    assert (report.ok, report.cases, report.warnings) == (True, 0, [])


def test_validation_keeps_nothing_for_each_case():
    peaks = []
    for count in (300, 300, 3000):
        folder = bundle(*(case(id=f"{n:064}") for n in range(count)))
        tracemalloc.start()
        assert validate_bundle(folder).cases == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 50_000


def test_the_writer_reaches_every_member_and_sorts_by_time():
    files = {
        b"\xff": "é",
        "d": {"kind": "dir", "mode": 0o500},
        "f": {"content": b"", "mode": 0, "atime": 1, "mtime": -2},
        "l": {"kind": "symlink", "target": Path("d")},
        "p": {"kind": "fifo", "content": b"p"},
        "t": {"kind": "tty", "content": b"t"},
    }
    with BundleWriter("deep/b/", **ABOUT, cores=2, cpu_s=1.5) as writer:
        writer.add(t_ms=9, id="000001", argv=["-d", b"\xfe"], files=files, env={"TZ": "X"}, cwd="d", timeout_ms=7)
        assert [writer.add(t_ms=3, stdin="in", stdin_pipe=True), writer.add(t_ms=3)] == ["000002", "000003"]
        assert not Path("deep/b").exists()
    report, read = validate_bundle("deep/b"), Bundle("deep/b")
    assert report.ok and not report.warnings and read.digests()["tool_json_sha256"] == report.tool_json_sha256
    first, _, last = cases = list(read.cases())
    assert (read.blob(first.stdin), last.argv, last.env, last.cwd) == (b"in", [b"-d", b"\xfe"], {"TZ": b"X"}, b"d")
    assert [(item.path, item.mode, item.mtime, item.target) for item in last.files] == [
        (b"\xff", 0o644, None, None),
        (b"d", 0o500, None, None),
        (b"f", 0, -2, None),
        (b"l", None, None, b"d"),
        (b"p", 0o644, None, None),
        (b"t", None, None, None),
    ]
    write_bundle("copy", read.tool_json, [cases[0].model_copy(update={"argv": [b"x"]})], read.blob)
    assert [kept.argv for kept in Bundle("copy").cases()] == [[b"x"]] and not validate_bundle("copy").warnings


@pytest.mark.parametrize(
    ("members", "said"),
    [
        ({"argv": "-d x"}, "one string"),
        ({"argv": [3]}, "text or bytes"),
        ({"files": {"../x": b"new"}}, "component"),
        ({"files": {"x": {"kind": "fifo"}}}, "content"),
        ({"stdin": b"new", "env": {"PATH": "/"}}, "reserved"),
        ({"id": "taken"}, "earlier case"),
        ({"timeout": 1}, "timeout_ms"),
    ],
)
def test_the_writer_refuses_a_case_and_goes_on(members, said):
    with BundleWriter("b", **ABOUT) as writer:
        writer.add(t_ms=0, id="taken")
        with pytest.raises(InputError, match=said):
            writer.add(t_ms=0, **members)
    report = validate_bundle("b")
    assert (report.ok, report.cases, report.warnings) == (True, 1, [])


def test_a_bundle_appears_whole_or_not_at_all():
    with pytest.raises(KeyError), BundleWriter("b", **ABOUT) as writer:
        raise KeyError(writer.add(t_ms=0, stdin=b"x"))
    assert list(Path().iterdir()) == []
    with pytest.raises(InputError, match="not empty"), BundleWriter(bundle(), **ABOUT):
        pass
    with pytest.raises(InputError, match="in the way"), new_folder(Path("bundle/tool.json/x")):
        pass


def test_the_working_directory_can_be_the_new_folder(monkeypatch):
    Path("empty").mkdir()
    mode = Path("empty").stat().st_mode
    monkeypatch.chdir("empty")
    with new_folder(Path()) as folder:
        (folder / "x").touch()
    assert Path("x").exists() and Path().stat().st_mode == mode


def test_shipped_definitions_and_schemas_are_sound():
    assert len(PROGRAMS) == 18
    for name, program in PROGRAMS.items():
        assert find_definition(name).program == program and program.licence
        SCHEMAS["program"].validate(program.to_json())
    for name, validator in SCHEMAS.items():
        validator.check_schema(validator.schema)
        assert schema_text(name) == made_schema(name), "run python -m tracestore.engine.bundles.format.json_schemas"


@pytest.mark.parametrize(
    "members", [{"binary": "../x"}, {"binary": "/x"}, {"status": "measured"}, {"inputs": []}, {"branch_total": 0}]
)
def test_a_bad_definition_names_its_file_and_member(members):
    Path("p.json").write_text(json.dumps(bad := PROGRAMS["gzip"].to_json() | members))
    with pytest.raises(InputError, match=rf"p\.json: .*`{min(members)}`"):
        read_definition("p.json")
    assert not SCHEMAS["program"].is_valid(bad)


def _assert_spotless(folder):
    report, read = validate_bundle(folder, strict=True), Bundle(folder)
    assert (report.errors, report.warnings) == ([], []) and report.cases
    assert SCHEMAS["tool"].is_valid(read.tool_json) and check_tool(read.tool_json)[0] == read.tool
    for line in (folder / "cases.jsonl").read_text().splitlines():
        SCHEMAS["case"].validate(json.loads(line))


@pytest.mark.parametrize("name", ["gzip-open", "libyaml-fixed"])
def test_our_examples_are_valid(name):
    _assert_spotless(EXAMPLES / name)


def test_the_specifications_own_bundles_are_valid(samples):
    folders = [path.parent for path in samples.glob("bundles/*/tool.json")]
    assert folders
    for folder in folders:
        _assert_spotless(folder)


@pytest.mark.slow
def test_the_commands():
    folder = bundle(case(origin=3), case(**{"\x1b[2J": 1}))
    (folder / os.fsdecode(b"\x1b\xff")).touch()
    printed = cli("bundle", "validate", folder, status=1).stdout
    assert "\x1b" not in printed and "not valid: 3 errors and 2 warnings" in printed
    assert cli_json("bundle", "validate", folder, status=1)["errors"][0]["case_id"] == "a"
    assert "no such folder" in cli("bundle", "validate", "absent", status=2).stderr
    assert "4,275" in cli("bundle", "programs").stdout
    assert json.loads(cli("bundle", "schema", "tool").stdout) == SCHEMAS["tool"].schema
