"""What a case finds when it runs, what it cannot reach, and how it ends."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from builds import coverage_build, witness_bundle

from support import COMMAND, cli
from tracestore import InputError, engine
from tracestore.engine.bundles.format.profiles import ReplayRules, zone_record
from tracestore.engine.bundles.programs.definition import named_definition
from tracestore.engine.bundles.runner.builds import coverage_config
from tracestore.engine.bundles.runner.config import BundleOptions, Isolation
from tracestore.engine.bundles.runner.executor.case import _spawn
from tracestore.engine.bundles.runner.executor.messages import CaseLaunch
from tracestore.engine.bundles.runner.shard import Shard
from tracestore.events import CaseRan

BOTH_WAYS = pytest.mark.parametrize("sandbox", [True, False], ids=["sandboxed", "bare"])
ENVIRON = r"tr '\0' '\n' </proc/$PPID/environ"
NAMES = f"{ENVIRON} | cut -d= -f1 | xargs"
LAST = "GCOV_PREFIX GCOV_PREFIX_STRIP AGENT_SOFTWARE_TESTING_CASE"
ARGV0 = r"$(tr '\0' '\n' </proc/$PPID/cmdline | head -1)"


def replay(store, cases, **options):
    bundle = witness_bundle(f"bundle-{time.monotonic_ns()}", cases)
    options = {"workers": 1, "flake_check": False} | options
    measured = engine.replay_bundle(store, bundle, coverage_build("witness"), **options)
    return measured, {case.case_id: case for case in store.trace(measured.run_id).of_type(CaseRan) if not case.rerun}


def assert_all_ok(store, cases, **options):
    ran = replay(store, cases, **options)[1]
    assert {name: (case.status, case.error) for name, case in ran.items()} == dict.fromkeys(cases, ("ok", None))


def says(command, expected):
    return f'test "$({command})" = "{expected}"'


def running(mark):
    """The processes that this test's cases started, by a word in their command line."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [path.parent.name] * (mark.encode() in path.read_bytes())
    return found


@pytest.fixture
def mark():
    """A number of seconds to sleep that no other process has."""
    return f"25.{time.time_ns()}"


@pytest.mark.slow
@BOTH_WAYS
def test_the_standard_profile_gives_a_case_exactly_its_surroundings(store, sandbox, monkeypatch):
    monkeypatch.setenv("NOT_FOR_CASES", "1")
    big = b"x" * 300_000
    files = {
        "d/e/f": {"content": "f", "mode": 0o640, "atime": 1000, "mtime": 2000},
        "d/closed": {"kind": "dir", "mode": 0o500},
        "d/closed/in": "x",
        "link": {"kind": "symlink", "target": "d/e/f"},
        "dangling": {"kind": "symlink", "target": "nowhere"},
        "never": {"content": "", "mtime": 2**63 - 1},
        b"\xff name": "raw",
    }
    stats = "stat -c %a:%X:%Y d/e/f; stat -c %a d d/closed never; cat link ?\\ name; readlink dangling"
    cases = {
        "variables": {"sh": says(NAMES, f"PATH HOME TMPDIR LANG TZ Z A {LAST}"), "env": {"Z": "", "A": "1", "TZ": "X"}},
        "values": 'test "$PATH:$LANG:$TZ:${#AGENT_SOFTWARE_TESTING_CASE}" = /usr/bin:/bin:C:UTC:32',
        "overriding": {"sh": 'test "$LANG" = fr', "env": {"LANG": "fr"}},
        "litter": 'touch x "$HOME/x" "$TMPDIR/x" && mkdir -p a/b && chmod 0 a/b a .',
        "fresh": says('find . "$HOME" "$TMPDIR" -mindepth 1; umask', "0022"),
        "limits": says("ulimit -c; ulimit -n; ulimit -t; ulimit -v", "0\n1024\n25\nunlimited"),
        "file-limit": "grep -q 'file size *268435456' /proc/self/limits",
        "name": f'test "{ARGV0}" = witness',
        "leader": says("cut -d' ' -f5,6 /proc/$PPID/stat", "$PPID $PPID"),
        "signals": says("grep -cE '^Sig(Blk|Ign):.*[08]0{7}$' /proc/self/status", 2),
        "descriptors": says("ls /proc/$PPID/fd | xargs; readlink /proc/$PPID/fd/*", "0 1 2" + "\n/dev/null" * 3),
        "files": {"sh": says(stats, "640:1000:2000\n700\n500\n644\nfrawnowhere"), "files": files},
        "cwd": {"sh": says("cat f", "f"), "files": {"a/b/f": "f"}, "cwd": "a/b"},
        "stdin": {
            "sh": says("ls; stat -Lc %F:%Y /dev/stdin; cat", "regular file:7\nin") + " && ! echo >&0",
            "stdin": "in",
            "stdin_mtime": 7,
        },
        "pipe": {"sh": "test -p /dev/stdin && " + says("wc -c", len(big)), "stdin": big, "stdin_pipe": True},
        "unread-pipe": {"sh": "true", "stdin": big, "stdin_pipe": True},
        "fifo": {
            "sh": "test -p f && " + says("wc -c <f; cat e", len(big)),
            "files": {
                name: {"kind": "fifo", "content": content, "mode": 0o444}
                for name, content in {"f": big, "e": "", "unopened": "x"}.items()
            },
        },
        "raw-terminal": {"argv": ["raw"], "stdin": b"a\r\x03", "stdin_tty": True},
        "cooked-terminal": {
            "sh": "exec 3<t; test -t 3 && " + says("head -1 <&3", "a"),
            "files": {"t": {"kind": "tty", "content": "a\r"}},
        },
        "deep": "p=$(printf 'd/%.0s' $(seq 500)); for i in 1 2 3 4 5; do mkdir -p $p; cd -P $p; done 2>&-; true",
        "fresh-again": says("ls -A", ""),
    }
    assert_all_ok(store, cases, sandbox=sandbox)


@pytest.mark.slow
def test_the_canonical_profile(store):
    cases = {
        "locale": says(NAMES, f"PATH HOME TMPDIR LC_ALL TZ {LAST}"),
        "own-lc-all": {"sh": says(NAMES, f"PATH HOME TMPDIR LC_ALL TZ {LAST}"), "env": {"LC_ALL": "fr"}},
        "own-locale": {"sh": says(NAMES, f"PATH HOME TMPDIR LC_TIME {LAST}"), "env": {"LC_TIME": "fr"}},
        "stdin": {"sh": says("cat fd0", "in") + " && echo >&0", "stdin": "in", "files": {"d/x": ""}, "cwd": "d"},
        "name-taken": {"sh": says("cat fd0 -", "minein"), "stdin": "in", "files": {"fd0": "mine"}},
        "output": "test -p /dev/stdout -a /dev/stdout -ef /dev/stderr && head -c 3000000 /dev/zero",
        "name": f'test "{ARGV0}" -ef /proc/$PPID/exe',
        "no-limits": says("ulimit -t -H; grep -c 'file size *268435456' /proc/self/limits", "unlimited\n0"),
        "own-timeout-is-ignored": {"sh": "sleep 0.1", "timeout_ms": 1},
        "past-the-budget": {"sh": "true", "t_ms": 10**30},
    }
    assert_all_ok(store, cases, profile="canonical-2026")


@pytest.mark.slow
def test_every_way_to_end(store):
    cases = {
        "deaf": {"argv": ["deaf"], "timeout_ms": 300},
        "hung-up": {"sh": "cat; exit 5", "stdin": "no end", "stdin_tty": True},
        "ok": {},
        "exit": "exit 3",
        "crash": {"argv": ["crash"]},
        "quiet": {"argv": ["quiet"]},
        "asleep": {"argv": ["sleep"], "timeout_ms": 200},
        "polite": {"argv": ["polite"], "timeout_ms": 300},
    }
    measured, ran = replay(store, cases, workers=3, shard_mode="thread")
    assert {name: (case.status, case.exit_status, case.covered is not None) for name, case in ran.items()} == {
        "deaf": ("timeout", -9, False),
        "hung-up": ("nonzero_exit", 5, True),
        "ok": ("ok", 0, True),
        "exit": ("nonzero_exit", 3, True),
        "crash": ("terminated_by_signal", -11, False),
        "quiet": ("ok", 0, False),
        "asleep": ("timeout", -15, False),
        "polite": ("timeout", 15, True),
    }
    assert ran["deaf"].duration_ms >= 2300 and ran["hung-up"].duration_ms >= 2500
    timeouts = engine.replay_report(measured)["timeouts"]
    assert timeouts["under_load_case_ids"] == ["deaf", "asleep", "polite"] and timeouts["count"] == 3


@pytest.mark.slow
def test_the_cpu_clock(store):
    cases = {"spin": {"argv": ["spin"], "timeout_ms": 1000}, "nap": {"sh": "sleep 0.7", "timeout_ms": 500}}
    cases |= {
        "asleep": {"argv": ["sleep"], "timeout_ms": 100},
        "limit": {"sh": says("ulimit -t", 2), "timeout_ms": 1001},
    }
    measured, ran = replay(store, cases, clock="cpu", workers=2, shard_mode="thread")
    assert {name: case.status for name, case in ran.items()} == {
        "spin": "timeout",
        "nap": "ok",
        "asleep": "timeout",
        "limit": "ok",
    }
    assert ran["asleep"].duration_ms >= 400 and ran["spin"].cpu_ms > ran["asleep"].cpu_ms
    assert any("CPU clock" in warning for warning in measured.warnings)


def test_a_sandboxed_case_reaches_no_server_of_ours(store):
    with socket.create_server(("127.0.0.1", 0)) as port, socket.socket(socket.AF_UNIX) as local:
        local.bind("s")
        local.listen()
        Path(link := f"/var/tmp/s{os.getpid()}").symlink_to(Path("s").resolve())  # A socket's path must be short.
        cases = {"port": {"argv": ["port", str(port.getsockname()[1])]}, "socket": {"argv": ["socket", link]}}
        try:
            statuses = {
                sandbox: [case.exit_status for case in replay(store, cases, sandbox=sandbox)[1].values()]
                for sandbox in (True, False)
            }
        finally:
            Path(link).unlink()
    assert statuses == {True: [1, 1], False: [0, 0]}


@pytest.mark.slow
@pytest.mark.parametrize("work", [None, "work folder"])
def test_a_sandboxed_case_writes_only_in_its_own_folders(store, tmp_path, work):
    (tmp_path / "secret").write_text("ours")
    outside = [tmp_path, store.path, "/", "/build", "/work", "/dev", "/usr", "/runner/executor"]
    cases = {f"outside-{place}": f"! touch '{folder}/escaped'" for place, folder in enumerate(outside)}
    cases |= {
        "hidden": f"! cat '{tmp_path}/secret'",
        "alone": f"! test -e /proc/{os.getpid()} && " + says("ls -d /proc/[0-9]* | wc -l | awk '{print $1 < 10}'", 1),
        "private": "touch /tmp/left /var/tmp/left /dev/shm/left && chmod 0 /tmp",
        "emptied": "ls /tmp && ! ls /tmp/left && ! ls /var/tmp/left && ! ls /dev/shm/left",
        "executor": "! cat /proc/1/environ && ! echo >/proc/1/fd/1",
        "no-powers": says("cat /proc/self/status /proc/1/status | grep -cE '^Cap(Eff|Prm|Amb):.0*$'", 6),
        "devices": "echo >/dev/null && ! test -O /dev/null || grep -q ' /dev/null ro,' /proc/self/mountinfo",
        "ipc": {"argv": ["ipc"]},
        "ipc-again": {"argv": ["ipc"]},
        "shared-pages-count-once": {"argv": ["sharing"]},
    }
    assert_all_ok(store, cases, work=work, memory_mb=200)
    assert not list(tmp_path.rglob("escaped")) and not list(tmp_path.glob("work folder/*"))


@pytest.mark.slow
@BOTH_WAYS
def test_no_process_is_left_behind(store, sandbox, mark):
    wait = "while ! test -e up; do sleep 0.01; done"
    cases = {
        "in-group": f"sleep {mark} &",
        "escaped": f"env -i setsid sh -c 'touch up; exec sleep {mark}' & {wait}",
        "gone-by-the-next": f"! grep -l {mark[:-1]}[{mark[-1]}] /proc/[0-9]*/cmdline" if sandbox else "true",
    }
    measured, ran = replay(store, cases, sandbox=sandbox)
    assert [(ran[name].status, ran[name].strays) for name in cases] == [("ok", 0), ("ok", 1), ("ok", 0)]
    assert engine.replay_report(measured)["stray_killed"] == 1 and not running(mark)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "options"),
    [(signal.SIGINT, ["--shard-mode", "thread"]), (signal.SIGKILL, ["--shard-mode", "process", "--no-sandbox"])],
)
def test_an_interrupted_replay_leaves_no_process(number, options, mark):
    witness_bundle("b", {"long": f"setsid sleep {mark} & sleep {mark}"})
    words = [COMMAND, "bundle", "replay", "b", "--build", coverage_build("witness"), "--work", "work", *options]
    with subprocess.Popen(
        words,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while len(running(f"sleep\0{mark}")) < 2:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=15)[1]
    assert not running(mark) and not list(Path("work").iterdir())


def test_a_case_gets_its_own_session_from_a_python_whose_spawn_has_no_setsid(monkeypatch):
    spawn = os.posix_spawn

    def as_in_conda(*words, setsid=False, **options):
        if setsid:
            raise NotImplementedError("posix_spawn: setsid unavailable on this platform")
        return spawn(*words, **options)

    monkeypatch.setattr(os, "posix_spawn", as_in_conda)
    pid = _spawn("/bin/true", [b"true"], {}, (0, 1, 2), True)
    assert os.getsid(pid) == pid and os.waitpid(pid, 0)[1] == 0


@pytest.mark.slow
def test_caps_on_memory_and_processes(store):
    cases = {"memory": {"argv": ["memory", "80"]}, "files": "head -c 80000000 /dev/zero >/tmp/big; sleep 5"}
    cases |= {"children": {"argv": ["children", "30"]}, "modest": "sleep 0.1"}
    measured, ran = replay(store, cases, memory_mb=48, processes=20)
    assert [case.capped for case in ran.values()] == ["memory", "memory", "processes", None]
    assert any("3 cases, from memory on, went past" in warning for warning in measured.warnings)


@pytest.mark.slow
def test_with_no_bubblewrap_it_refuses_unless_told(tmp_path):
    witness_bundle("b", {"one": {}})
    words = ["bundle", "replay", "b", "--build", coverage_build("witness"), "--no-flake-check"]
    assert "needs bubblewrap" in cli(*words, status=2, env={"PATH": str(tmp_path)}).stderr
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    refusal = cli(*words, status=2, env={"PATH": str(tmp_path)}).stderr
    assert "No permissions to create new namespace" in refusal and "--no-sandbox" in refusal
    assert "1 ok" in cli(*words, "--no-sandbox", env={"PATH": str(tmp_path)}).stdout


def test_setting_up_and_clearing_away_never_leave_the_folder(tmp_path):
    """With no sandbox, and with cases that validation would have refused."""
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("ours")
    build, there = coverage_build("witness"), os.fsencode(outside)
    options = BundleOptions(build=build, rules=ReplayRules(), isolation=Isolation(False), work=tmp_path / "w")
    config = coverage_config(named_definition(build).program, options)

    def launch(*entries, sh="true", cwd=b"."):
        entries = [(path, kind, content, 0o700, (None, None)) for path, kind, content in entries]
        return "case", CaseLaunch([b"sh", sh.encode()], {}, cwd, entries, None, "file", (None, None), 20, None, False)

    refused = [
        launch((there + b"/new", "file", b"x")),
        launch((b"../../../../outside/new", "file", b"x")),
        launch((b"l", "symlink", there), (b"l/new", "file", b"x")),
        launch((b"l", "symlink", there), (b"l/new", "symlink", b"x")),
        launch((b"l", "symlink", there + b"/kept"), (b"l", "file", b"x")),
        launch((b"l", "symlink", there), cwd=b"l", sh="touch new"),
    ]
    swaps = [
        launch((b"f", "fifo", b"x"), sh=f"mv f g; ln -s '{outside}/kept' f; cat g"),
        launch(sh=f"cd ..; rm -r root home; ln -s '{outside}' root; ln -s '{outside}' home"),
    ]
    with contextlib.closing(Shard(config)) as shard:
        statuses = [outcome.execution.status for outcome in shard.run(refused + swaps, 100)]
    assert statuses == ["setup_error"] * len(refused) + ["ok"] * len(swaps)
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"kept": "ours"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ('touch "$GCOV_PREFIX/other.gcda"', "left 'other.gcda' in the profile tree"),
        ('ln -s /dev/null "$GCOV_PREFIX/witness.gcda"', "left 'witness.gcda' in the profile tree"),
        ('echo junk >"$GCOV_PREFIX/witness.gcda"', "witness.gcda"),
        ({"argv": ["quiet"]}, "none wrote a counter file"),
    ],
)
def test_a_fatal_fault_ends_the_run_with_no_output(store, case, cause):
    with pytest.raises(InputError, match=cause):
        replay(store, {"bad": case}, out="out")
    [(run_id, reason)] = store.sql("SELECT run_id, terminal_reason FROM runs")
    assert reason == "error" and not Path("out").exists()
    with pytest.raises(InputError, match=f"has no result: .*{cause}"):
        engine.read_measurement(store, run_id)


def test_counters_that_a_kill_tore_spoil_only_their_own_case(store):
    measured, ran = replay(store, {"torn": 'echo -n adc >"$GCOV_PREFIX/witness.gcda"; kill -9 $PPID', "whole": {}})
    assert ran["torn"].covered == 0 and "witness.gcda" in ran["torn"].error
    assert measured.branch_covered == ran["whole"].covered
    assert measured.warnings[1:] == ["the case torn got killed while writing counters, so only whole files count"]


def test_the_flake_check_compares_a_second_pass_and_keeps_the_first(store, tmp_path):
    measured, ran = replay(
        store, {"once": {"argv": ["chance", str(tmp_path / "seen")]}}, sandbox=False, flake_check=True
    )
    only_first, only_second = measured.flaky
    assert len(only_first) == len(only_second) == 1 and measured.branch_covered == ran["once"].covered
    assert only_first[0] in measured.covered() and only_second[0] not in measured.covered()
    flake = {"checked": True, "branches_differing": 2, "only_in_first": 1, "only_in_second": 1}
    assert engine.replay_report(measured)["flake"] == flake


def test_the_zone_record(tmp_path):
    zones, localtime = Path("/usr/share/zoneinfo"), tmp_path / "localtime"
    assert zone_record(localtime)["utc"] is True
    assert [zone_record(zones / name)["utc"] for name in ("Etc/UTC", "Europe/London", "Etc/GMT")] == [
        True,
        False,
        False,
    ]
    localtime.symlink_to(zones / "Asia/Tokyo")
    record = zone_record(localtime)
    assert (record["offset_s"], record["abbreviation"], record["localtime_link"]) == (
        32400,
        "JST",
        str(zones / "Asia/Tokyo"),
    )
    (tmp_path / "junk").write_text("junk")
    assert zone_record(tmp_path / "junk")["utc"] is None
