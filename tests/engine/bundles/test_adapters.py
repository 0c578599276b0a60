"""Each generator's output as a bundle. What the shell reader makes of a script is held against bash itself."""

import json
import os
import shlex
import stat
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracestore
from generators import START, ktest, save
from support import calling, cli, cli_json, program
from tracestore import InputError
from tracestore.engine import Bundle
from tracestore.engine.bundles.adapters.adapter import Inexpressible
from tracestore.engine.bundles.adapters.afl import adapt_afl
from tracestore.engine.bundles.adapters.agent import adapt_run
from tracestore.engine.bundles.adapters.agent.printing import echoed, printed
from tracestore.engine.bundles.adapters.klee import adapt_klee
from tracestore.engine.bundles.adapters.libfuzzer import adapt_libfuzzer

GZIP = {"program": "gzip", "budget_s": 21600}
YAML = {"program": "libyaml", "budget_s": 21600}


def cases(folder="out"):
    """In their JSON form, but decoded, and with content in place of refs."""
    bundle, found = Bundle(folder), []
    for case in bundle.cases():
        members = case.model_dump(exclude_defaults=True)
        members["argv"] = list(map(os.fsdecode, case.argv))
        members |= {"stdin": bundle.blob(case.stdin)} if case.stdin else {}
        for entry in members.pop("files", []):
            entry |= {"blob": bundle.blob(entry["blob"])} if "blob" in entry else {}
            path, plain = entry.pop("path").decode(), entry == {"kind": "file", "blob": entry.get("blob")}
            members.setdefault("files", {})[path] = entry["blob"] if plain else entry
        found.append(members)
    return found


def inputs():
    return [{name: case[name] for name in case.keys() - {"id", "t_ms", "origin"}} for case in cases()]


def timeline(folder="out"):
    return [(case["t_ms"], case["origin"], case["stdin"]) for case in cases(folder)]


@pytest.fixture
def findings():
    save("afl/a/fuzzer_stats", b"start_time        : %d\nafl_version       : ++4.04c\n" % START)
    save("afl/a/cmdline", b"./gzip\n-d\n@@\n")
    save("afl/a/queue/id:000000,time:0,execs:0,orig:id:000007,time:99", b"seed")
    save("afl/a/queue/id:000001,sync:b,src:000000", b"shared", after_s=3)
    save("afl/a/queue/.state/auto_extras/id:000000", b"no case")
    save("afl/a/crashes/README.txt", b"no case")
    save("afl/a/crashes/id:000000,sig:06,src:000000,time:128,op:havoc", b"crash")
    save("afl/b/queue/id:000000,src:000000,time:40,op:havoc,+cov", b"shared")
    save("afl/b/hangs/id_000000,src_000000,time_7000,op_havoc", b"hang")


def test_afl_takes_an_output_folder_an_instance_or_a_queue(findings):
    adapted = adapt_afl("afl", "out", **YAML)
    assert (adapted.cases, adapted.duplicates, adapted.validation.ok, adapted.validation.warnings) == (4, 1, True, [])
    assert timeline() == [
        (0, "queue", b"seed"),
        (40, "queue", b"shared"),
        (128, "crashes", b"crash"),
        (7000, "hangs", b"hang"),
    ]
    assert (cases()[1]["id"], Bundle("out").tool.tool.version) == ("b-queue-000000", "4.04c")
    adapt_afl(["afl/a", "afl/b"], "both", **YAML)
    assert cases("both") == cases()
    adapt_afl("afl/a/queue", "queue", **YAML)
    adapt_afl("afl/a", "chosen", **YAML, include=["queue"])
    assert timeline("queue") == timeline("chosen") == [(0, "queue", b"seed"), (3000, "queue", b"shared")]


def test_a_resumed_afl_campaign_keeps_its_times(findings):
    save("afl/a/crashes.2026-01-01-00:00:00/id:000000,time:5", b"earlier")
    adapt_afl("afl/a", "out", **YAML)
    assert timeline()[:2] == [(5, "crashes", b"earlier"), (99, "queue", b"seed")]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (GZIP | {"command": ["./gzip", "--in=@@"]}, {"argv": ["--in=input"], "files": {"input": b"hang"}}),
        (GZIP | {"command": ["-d"]}, {"argv": ["-d"], "stdin": b"hang"}),
        (GZIP | {"program": "krep"}, {"argv": ["test", "input"], "files": {"input": b"hang"}}),
    ],
)
def test_afl_command_lines(findings, options, expected):
    adapt_afl("afl/b/hangs", "out", **options)
    assert inputs() == [expected]


def test_afl_guesses_nothing(findings):
    with pytest.raises(InputError, match=r"-- \./gzip -d @@"):
        adapt_afl("afl", "out", **GZIP)
    with pytest.raises(InputError, match="no AFL"):
        adapt_afl(".", "out", **YAML)
    Path("afl/a/fuzzer_stats").unlink()
    with pytest.raises(InputError, match="--start"):
        adapt_afl("afl", "out", **YAML)
    with pytest.raises(InputError, match="offset"):
        adapt_afl("afl", "out", **YAML, start="2023-11-14T22:13:20")
    os.mkfifo("afl/a/queue/id:000002,time:1")
    [skipped] = adapt_afl("afl/a/queue", "out", **YAML, start="2023-11-14T22:13:21Z").skipped
    assert "not a regular file" in skipped.reason and timeline()[1][0] == 2000


def test_libfuzzer_times():
    save("corpus/seed", b"seed", after_s=-50)
    save("corpus/deep/new", b"new", after_s=2)
    save("crash-1", b"crash", after_s=4)
    save("at-1/reduced", b"reduced", after_s=99)
    save("at-9/new", b"new", after_s=99)
    with pytest.raises(InputError, match="--start"):
        adapt_libfuzzer("corpus", "out", **YAML)
    with pytest.raises(InputError, match="no fixed track"):
        adapt_libfuzzer("corpus", "out", **GZIP, start=START)
    adapt_libfuzzer(["corpus", "crash-1"], "out", **YAML, start=START)
    assert timeline() == [(0, "corpus", b"seed"), (2000, "corpus", b"new"), (4000, "crash", b"crash")]
    [skipped] = adapt_libfuzzer("corpus", "copied", **YAML, copies={9: "at-9", 1: "at-1"}).skipped
    assert skipped.source == "corpus/seed"
    assert timeline("copied") == [(1000, "corpus", b"reduced"), (9000, "corpus", b"new")]


def status(mode, links=1):
    data = bytearray(144)
    for place, size, value in [(16, 8, links), (24, 4, mode), (72, 8, 11), (88, 8, 22)]:
        data[place : place + size] = value.to_bytes(size, "little")
    return bytes(data)


@pytest.mark.parametrize(("version", "magic"), [(1, b"BOUT\n"), (2, b"KTEST"), (3, b"KTEST")])
def test_klee_arguments_and_variables(version, magic):
    line = "-c --sym-arg 3 -sym-args 0 2 2 --max-fail 1 --sym-args 1 1 1 -sym-stdout ---sym-arg --sym-files 1 2"
    objects = [("arg00", b"-\0xy"), ("n_args", b"\2\0\0\0"), ("arg01", b"Axy"), ("arg02", b"\0\0\0"), ("arg3", b"zz")]
    objects += [("A_data", b"hi"), ("stdout", b""), ("model_version", b"\1\0\0\0")]
    save("k/t.ktest", ktest(line, *objects, version=version, magic=magic))
    save("k/t.ktest.env", b"TZ=a=b\r\n\nPATH=/x\nURL=http://a:b@c\nAPI_KEY=abcdefgh12345678\n")
    adapted = adapt_klee("k", "out", **GZIP)
    argv = ["-c", "-", "A", "", "z", "---sym-arg"]
    assert cases() == [
        {"id": "t", "t_ms": 0, "origin": "klee", "argv": argv, "files": {"A": b"hi"}, "env": {"TZ": b"a=b"}}
    ]
    assert len(adapted.notes) == 3
    adapt_klee("k", "written", **GZIP, as_written=True)
    assert cases("written")[0]["argv"][2] == "Ax"


TIMED = {"kind": "file", "blob": b"B\0", "atime": 11, "mtime": 22}


@pytest.mark.parametrize(
    ("found", "replayed", "written"),
    [
        (status(stat.S_IFREG | 0o4600), TIMED | {"mode": 0o600}, None),
        (status(0), TIMED, None),
        (status(stat.S_IFDIR | 0o700, links=2), {"kind": "dir", "mode": 0o700}, None),
        (status(stat.S_IFCHR), {"kind": "tty", "blob": b"B\0"}, None),
        (status(stat.S_IFIFO), "omitted", TIMED),
        (status(stat.S_IFLNK), "skipped", {"kind": "symlink", "target": b"B"}),
        (status(stat.S_IFREG, links=2), "skipped", TIMED),
        (b"short", b"B\0", None),
    ],
    ids=range(8),
)
def test_klee_files(found, replayed, written):
    save("k/1.ktest", ktest("--version"))
    save("k/2.ktest", ktest("--sym-files 1 2", ("A-data", b"B\0"), ("A-data-stat", found)))
    for out, expected in [("replayed", replayed), ("written", written or replayed)]:
        adapted = adapt_klee("k", out, **GZIP, as_written=out == "written")
        assert ("skipped" if adapted.skipped else cases(out)[1].get("files", {"A": "omitted"})["A"]) == expected


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (stat.S_IFREG, {"stdin": b"x", "stdin_atime": 11, "stdin_mtime": 22}),
        (stat.S_IFCHR, {"stdin": b"x", "stdin_tty": True}),
        (stat.S_IFIFO, {"stdin": b"x", "stdin_pipe": True}),
        (0o644, {"stdin": b"x", "stdin_pipe": True}),
        (stat.S_IFDIR, {"files": {"fd0": {"kind": "dir"}}}),
    ],
)
def test_klee_stdin(mode, expected):
    save("t.ktest", ktest("--sym-stdin 1", ("stdin", b"x"), ("stdin-stat", status(mode))))
    adapt_klee("t.ktest", "out", **GZIP)
    assert inputs() == [{"argv": []} | expected]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "does not start"),
        (ktest("", version=4), "version 4"),
        (ktest("a", ("b", b"cc"))[:-1], "cut short"),
        (b"KTEST\0\0\0\3\xff\xff\xff\xff", "cut short"),
        (ktest("--sym-arg"), "not followed"),
        (ktest("--sym-arg 2", ("arg00", b"ab")), "2 bytes, not 3"),
        (ktest("--sym-args 0 1 1", ("n_args", b"\2\0\0\0")), "outside"),
        (ktest("--sym-files 27 1"), "26"),
        (ktest("--sym-stdin 1", ("stdin", b"x"), ("stdin-stat", status(stat.S_IFLNK))), "symbolic link"),
    ],
    ids=range(9),
)
def test_a_klee_test_is_skipped_with_its_reason(data, reason):
    save("k/t.ktest", data)
    with pytest.raises(InputError, match=rf"every case was skipped.*\n.*t\.ktest: .*{reason}"):
        adapt_klee("k", "out", **GZIP)
    assert not Path("out").exists()


def test_klee_times_and_the_fixed_track():
    for name, after_s in [("a/1", 5), ("a/2", 7), ("b/1", 9)]:
        save(f"k/{name}.ktest", ktest("--sym-stdin 3", ("stdin", name.encode())), after_s)
    Path("k/loop").symlink_to(".")
    adapt_klee("k", "out", **YAML, track="fixed")
    assert timeline() == [(0, "klee", b"a/1"), (2000, "klee", b"a/2"), (4000, "klee", b"b/1")]
    save("times.json", b'{"./b/1.ktest": 1}')
    adapt_klee("k", "mapped", **GZIP, times="times.json", start=START + 6)
    assert [(case["id"], case["t_ms"]) for case in cases("mapped")] == [("a-1", 0), ("b-1", 1), ("a-2", 1000)]
    with pytest.raises(InputError, match="none of the tests"):
        adapt_klee("k", "wrong", **GZIP, times={"1.ktest": 1})


@tracestore.tool
def bash(command):
    return "gzip: gone.gz: No such file or directory"


@tracestore.tool
def write_file(path, content):
    return "written"


@tracestore.tool
def edit(file_path, old_string, new_string):
    return "edited"


@tracestore.tool
def run_gzip(args, stdin=None):
    return ""


def record(store, *scripts):
    """The last call is plain, so that there is always a bundle."""
    with store.run(agent="coder") as run:
        for script in [*scripts, "env -i gzip --last"]:
            script() if callable(script) else bash(script)
    return store, run.id


def adapted(recorded, **options):
    report = adapt_run(*recorded, "out", **GZIP, **options)
    assert report.validation.ok
    return inputs()[:-1], [skipped.reason for skipped in report.skipped]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """One for each script, in one store, so that one index is built."""
    with tracestore.open(tmp_path_factory.mktemp("runs") / "store") as store:
        yield {script: record(store, script) for script in [*EXACT, *dict(INEXACT)]}


# It prints what a case is made of: the arguments, a variable, standard input, and the files that are named.
_SPY = """#!/bin/sh
exec >&3; printf '%s\\0' "$#" "$@" "$V"; cat; for name; do printf '\\0'; [ ! -f "$name" ] || cat -- "$name"; done
"""


EXACT = [
    r"""gzip 'a b' "c\"\$d\e" e\ f $'\t\x41\101\'' '' "$" a#b \* '*' x\
y # comment""",
    r"echo -ne 'a\tb\0101\x4' c | gzip -c",
    r"printf '%s-%3s|%05d%%\n\377' a b 7 c | cat | gzip >/dev/null 2>&1",
    "gzip -c <<'END'; echo done\n$x `y` \\\nEND\n",
    'cat <<-END | V="a b" timeout -s KILL 5 gzip\n\t\\$x \'y\' "z" \\n\\\n\tw\n\tEND\n',
    "gzip <<< 'a b'",
    "echo a | sh -c 'gzip -c'",
    "mkdir -p d/e && cd d && echo a > e/f.txt && echo b >> e/f.txt &&\n gzip -c < e/f.txt e/f.txt",
    "cat > a.txt <<E\none\nE\ncp a.txt b.txt; echo two | tee -a b.txt >/dev/null; mv b.txt c; cat a.txt c | gzip c",
    "export V=1; V=2; bash -c 'printf x | env W=3 gzip -9'",
    "echo a > x.gz; rm x.gz; touch y; gzip x.gz y",
    "if true; then echo '}'; fi; for f in a; do :; done; time gzip fi",
]


@pytest.mark.parametrize("script", EXACT)
def test_a_script_gives_the_case_that_bash_runs(runs, script):
    save("bin/gzip", _SPY.encode())
    Path("bin/gzip").chmod(0o755)
    done = subprocess.run(
        [program("bash"), "-c", f"exec 3>&1 >/dev/null\n{script}"],
        env={"PATH": f"{Path('bin').absolute()}:/usr/bin:/bin"},
        input=b"",
        capture_output=True,
    )
    [case], skipped = adapted(runs[script], shell="fresh")
    words = [*map(os.fsencode, [str(len(case["argv"])), *case["argv"]]), case.get("env", {}).get("V", b"")]
    files = [case.get("files", {}).get(name, b"") for name in case["argv"]]
    assert (b"\0".join([*words, case.get("stdin", b""), *files]), skipped) == (done.stdout, [])


_pieces = st.sampled_from([*"\\\\\\%01789xabsdne-' é", "%s", "%b", "%3s", "%.1s", "%02x", "%d", "-n", "-e"])
_commands = st.tuples(st.sampled_from(["echo", "printf"]), st.lists(st.lists(_pieces, max_size=5).map("".join)))


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(_commands, min_size=8, max_size=8))
def test_echo_and_printf_print_what_bash_does(commands):
    script, expected = "", b""
    for name, arguments in commands:
        arguments = ["-e", *arguments] if name == "echo" else arguments
        try:
            expected += echoed(arguments) if name == "echo" else printed(arguments)
        except Inexpressible:
            continue
        script += shlex.join([name, *arguments]) + "\n"
    assert subprocess.run([program("bash"), "-c", script], capture_output=True).stdout == expected, script


INEXACT = [
    ("gzip $FILE", "a substitution"),
    ("gzip <<E\n$(date)\nE", "a substitution"),
    ('echo "$(gzip -V)"', "inside a substitution"),
    ("gzip *.txt", "a glob"),
    ("gzip -{1,9}", "braces"),
    ("gzip -d old.gz", "does not show its content"),
    ("gzip -r .", "does not show its content"),
    ("gzip < README", "does not show its content"),
    ("head -c 9 /dev/urandom | gzip", "output of head"),
    ("echo a >> log; gzip log", "does not show"),
    ('echo a > f; python3 -c \'open("f", "w")\'; gzip f', "python3 may have changed it"),
    ("echo a > f; sed -i s/a/b/ *; gzip f", "sed may have changed it"),
    ("mkdir d; tar xf t -C d; gzip -r d", "does not show"),
    ("true || echo a > f; gzip f", "does not show"),
    ("for n in 1 2; do gzip -c; done", "in a loop"),
    ("rm x.gz; make; gzip -d x.gz", "make may have made it"),
    ("ls | xargs gzip", "through xargs"),
    ("gzip 'open", "open quote"),
    ("echo sk-ant-api03-" + "aB3x" * 12 + " | gzip", "redacted"),
]


@pytest.mark.parametrize(("script", "reason"), INEXACT)
def test_what_a_run_does_not_show_is_skipped_and_nothing_is_executed(runs, script, reason):
    found, [skipped] = adapted(runs[script])
    assert found == [] and reason in skipped
    assert {path.name for path in Path().iterdir()} == {"out"}


def test_files_last_from_call_to_call_until_something_changes_them(store):
    recorded = record(
        store,
        lambda: write_file("/home/me/in/a.txt", "one"),
        "cd in && ../build/gzip -c a.txt gone.gz",
        lambda: edit("/home/me/in/a.txt", "one", "two"),
        "echo x > /tmp/b; chmod 600 /tmp/b; PATH=$PATH:. timeout 2 gzip /home/me/in/a.txt /tmp/b",
        "gzip a.txt",
        lambda: run_gzip(["-d"], stdin=b"\xff"),
        lambda: bash(["bash", "-lc", "gzip -1"]),
        "gzip -1",
    )
    found, skipped = adapted(recorded, cwd="/home/me")
    private = {"kind": "file", "blob": b"x\n", "mode": 0o600}
    assert found == [
        {"argv": ["-c", "a.txt", "gone.gz"], "files": {"a.txt": b"one"}},
        {"argv": ["a.txt", "tmp/b"], "files": {"a.txt": b"two", "tmp/b": private}, "timeout_ms": 2000},
        {"argv": ["-d"], "stdin": b"\xff", "stdin_pipe": True},
        {"argv": ["-1"]},
    ]
    assert skipped == ["it needs a.txt, and gzip may have changed it"]


@pytest.mark.parametrize(
    ("shell", "found"), [("kept", [{"argv": [], "env": {"V": b"1"}}]), ("fresh", [{"argv": []}]), (None, [])]
)
def test_whether_a_variable_lasts_is_not_guessed(store, shell, found):
    assert adapted(record(store, "export V=1", "gzip"), shell=shell)[0] == found


@pytest.mark.slow
def test_a_run_gives_its_times_model_and_tokens(store):
    with store.run(agent="coder") as run:
        run.model_call("m-1", "Test it.", "Yes.", input_tokens=30, output_tokens=4)
        bash("echo 'a: 1' | ./parse; echo b | ./parse --flow")
    trace = store.trace(run.id)
    with pytest.raises(InputError, match="--name"):
        adapt_run(store, run.id, "out", **YAML)
    report = cli_json(
        *shlex.split("bundle adapt run last --out out --program libyaml --budget 60 --name parse --track fixed")
    )
    assert "fixed track" in report["skipped"][0]["reason"]
    assert timeline() == [((trace.events[trace.tool_calls[0].seq].ts - trace.start.ts) // 1000, "agent", b"a: 1\n")]
    about = Bundle("out").tool_json
    assert about["tool"] == {"name": "coder", "family": "agent", "model": "m-1"}
    assert about["resources"] == {"input_tokens": 30, "output_tokens": 4}


@pytest.mark.slow
def test_a_transcript_without_times_gets_none(store):
    messages = [{"role": "user", "content": "Go."}, calling("bash", command="gzip -V")]
    Path("chat.jsonl").write_text(json.dumps({"messages": messages}) + "\n")
    cli("import", "chat.jsonl")
    with pytest.raises(InputError, match="does not say when"):
        adapt_run(store, "last", "out", **GZIP)


@pytest.mark.slow
def test_the_command(findings):
    words = ["bundle", "adapt", "afl", "afl/a", "afl/b", "--out", "out", "--program", "gzip"]
    assert "--budget" in cli(*words, status=2).stderr
    done = cli(*words, "--budget", 5, "--repeat", 2, "--", "./gzip", "--json", "--", "@@")
    assert "4 cases for gzip on the open track (1 duplicate, 0 skipped)" in done.stdout
    assert "past the budget" in done.stdout
    assert (cases()[0]["argv"], Bundle("out").tool.repeat) == (["--json", "--", "input"], 2)
