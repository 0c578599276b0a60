"""A recorded command gets its signals, input and descriptors as a bare one does, and ends alike."""

import os
import signal
import socket
import subprocess

import pytest

from support import COMMAND, cli, script

pytestmark = pytest.mark.slow

COUNTS = """
import os, signal, sys
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, lambda number, _: os.write(1, b"%d\\n" % number))
os.write(1, os.read(int(sys.argv[1]), 100))
sys.stdin.read()
"""


def test_each_signal_arrives_once_and_a_graceful_end_exits_0():
    reader, writer = os.pipe()
    os.write(writer, b"inherited\n")
    command, pipe = [COMMAND, "record", *script(COUNTS), str(reader)], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True, pass_fds=[reader]) as process:
        assert process.stdout.readline() == b"inherited\n"
        for send, number in [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.kill, signal.SIGUSR1)]:
            send(process.pid, number)
            assert int(process.stdout.readline()) == number
        assert (process.communicate(timeout=30)[0], process.returncode) == (b"", 0)
    os.close(reader), os.close(writer)


def test_a_signal_is_passed_on_while_nobody_reads_the_output():
    floods = "trap 'echo heard >&2; kill $!; exit' TERM; yes & wait"
    pipe = subprocess.PIPE
    with subprocess.Popen([COMMAND, "record", "--", "sh", "-c", floods], stdout=pipe, stderr=pipe) as process:
        process.stdout.read(200_000)
        process.terminate()
        assert process.stderr.readline() == b"heard\n"
        process.communicate(timeout=30)


def test_output_that_the_command_made_non_blocking_is_not_lost():
    command = script("import os; os.set_blocking(2, False); print('x' * 1_000_000)")
    with subprocess.Popen([COMMAND, "record", *command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout.readline() == b"x" * 1_000_000 + b"\n"
        process.communicate(timeout=30)


@pytest.mark.parametrize("connect", [os.pipe, lambda: [end.detach() for end in socket.socketpair()]])
def test_only_what_is_read_is_taken_and_each_repeat_gets_it(connect, store):
    reader, writer = connect()
    os.write(writer, b"one\ntwo\nthree\n")
    assert cli("record", "--", "true", stdin=reader).stdout == ""
    assert cli("record", "--repeats", "2", "--", "sh", "-c", "read x; echo $x", stdin=reader).stdout == "one\none\n"
    assert store.trace("last").stdin == "one\n" and os.read(reader, 100) == b"two\nthree\n"
    os.close(reader), os.close(writer)


def test_endless_input_passes_through(store):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        done = cli("record", "--", "sh", "-c", "head -c 300000 | wc -c", stdin=endless.stdout)
    assert int(done.stdout) == 300_000 <= len(store.trace("last").stdin) < 400_000


FAILS = """
import subprocess, threading, traceback
try:
    subprocess.run(["no-such-program"])
except FileNotFoundError:
    print(traceback.format_exc())
thread = threading.Thread(target=lambda: 1 / 0)
thread.start(), thread.join()
subprocess.run(["no-such-program"])
"""


def test_errors_and_their_tracebacks_are_the_programs_own():
    command = script(FAILS)
    bare = subprocess.run(command, capture_output=True, text=True, check=False)
    recorded = cli("record", *command, status=bare.returncode, agent_crashes=True)
    assert "no-such-program" in bare.stdout and recorded.stdout == bare.stdout
    assert recorded.stderr.startswith(bare.stderr + "tracestore: recorded run ")
