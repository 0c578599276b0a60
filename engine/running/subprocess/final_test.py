"""Run the user's test in the files that a command has left, and log how it went as a score."""

import os
import re
import signal
import tempfile
import time
from typing import TYPE_CHECKING

from tracestore.engine.running.joining.invitation import uninvited
from tracestore.engine.running.subprocess.places import CommandPlace
from tracestore.engine.running.subprocess.signals import SignalRelay
from tracestore.events import Gap, Score
from tracestore.events.gaps import TEST
from tracestore.values import printable

if TYPE_CHECKING:
    from tracestore.engine.running.subprocess.supervisor import AgentCommand

_POLL_S = 0.01
_NOTE_BYTES_MAX = 2000
_CANNOT_TELL = 125  # As for `git bisect run`.
_NOT_STARTED = (126, 127)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# How runners say that they tested nothing. A status alone would not do: pytest also exits 4 if the agent's edit keeps
# conftest.py from loading, which is a failure.
_NOTHING_TESTED = re.compile(
    r"""^(?:
        ERROR:\ (?:file\ or\ directory\ not\ found|not\ found|Wrong\ expression).*
        | \S+:\ error:\ (?:unrecognized\ arguments|argument\ -).*
        | [=\ ]*(?P<brief>no\ tests\ ran|\d+\ deselected)\ in\ .*
        | Ran\ 0\ tests(?=\ in\ ) | No\ test(?:s|\ files)\ found.*
        | \S*python[\d.]*:\ (?:No\ module\ named|can't\ open\ file).*
        | \S*sh:\ (?:0:\ (?:cannot|Can't)\ open|1:\ Syntax\ error|-c:\ line\ \d+:).*
        | npm\ (?:error|ERR!)\ Missing\ script.*
        | make:\ \*\*\*\ No\ rule\ to\ make\ target\ [^,\n]*$
    )""",
    re.MULTILINE | re.VERBOSE,
)
_ALL_SKIPPED = re.compile(
    r"""^(?:
        [=\ ]*(?:\d+\ (?:skipped|xfailed|deselected|warnings?),?\ )+in\ [\d.]+s.*
        | \ *Tests:?\ +\d+\ (?:skipped|todo)\b.*
        | Ran\ (\d+)\ tests?\ in\ .*\n+OK\ \(skipped=\1\)
    )""",
    re.MULTILINE | re.VERBOSE,
)
# unittest counts a skipped class among the skips and not among the tests, so its marks of a pass are looked for too.
_SOME_TESTED = re.compile(
    r"\b[1-9]\d* (?:passed|failed)\b|^Ran ([1-9]\d*) tests? in (?!.*\n+OK \(skipped=\1\))"
    r"|(?:^[sx]*\.[.sx]*$|\.\.\. ok$)(?=(?s:.*)^Ran [1-9])",
    re.MULTILINE,
)
_SUMMED_UP_AS_FAILED = re.compile(r"[= ]*(?:\d+ \w+, )*[1-9]\d* (?:failed|errors?)\b.* in [\d.]+s|FAILED \(\w+=\d")


def run_test(test: str, program: "AgentCommand", place: CommandPlace, signals: dict[int, float]) -> Score | Gap:
    """Its score, or why it has none. It gets as long as the command did, and joins no run."""
    with open(os.devnull, "rb") as nothing, tempfile.TemporaryFile() as output:  # noqa: PTH123
        streams = (nothing.fileno(), output.fileno(), output.fileno())
        try:
            process = place.spawn(["/bin/sh", "-c", test], uninvited(program.environment), streams, is_apart=True)
        except (OSError, ValueError) as error:
            return untested(f"could not be started: {error}")
        deadline = time.monotonic() + (program.deadline_s or float("inf"))
        with SignalRelay(process, signals, is_apart=True).listening():
            while (status := process.poll()) is None and time.monotonic() < deadline:
                if program.interrupted and program.interrupted.is_set():
                    signals[signal.SIGTERM] = time.monotonic()
                    break
                time.sleep(_POLL_S)
        process.send_signal(signal.SIGKILL)
        while process.poll() is None:
            time.sleep(_POLL_S)
        size = output.seek(0, os.SEEK_END)
        output.seek(max(size - _NOTE_BYTES_MAX, 0))
        # A line that was cut could hold the end of a secret, which redaction would not know.
        lines = output.read().decode(errors="replace").strip().splitlines()[size > _NOTE_BYTES_MAX :]
    if signals:
        return untested("was interrupted")
    if status is None:
        return untested("was still running at the deadline")
    return outcome(test, status, _COLOUR.sub("", "\n".join(lines)))


def outcome(test: str, status: int, output: str) -> Score | Gap:
    """What a test's exit status and the end of its output come to. One that tested nothing neither passes nor fails."""
    last_line = output.rpartition("\n")[2] or "it printed nothing"
    if status in _NOT_STARTED:
        return untested(f"could not be started (exit status {status}): {last_line}")
    if status == _CANNOT_TELL:
        return untested(f"could not tell (exit status {status}): {last_line}")
    if said := _nothing_tested(status, output):
        return untested(f"tested nothing (exit status {status}): {said}")
    if status == 0 and not test.lstrip().startswith("!") and _SUMMED_UP_AS_FAILED.match(last_line):
        return untested(f"exited 0, perhaps through a pipe, and yet ended with: {last_line}")
    note = f"exit status {status}\n{output}".strip()
    return Score(name=TEST, value=float(status == 0), by=printable(test), note=printable(note))


def _nothing_tested(status: int, output: str) -> str | None:
    """The words in which a runner says that it ran no test, with the cause if it gives one."""
    if _SOME_TESTED.search(output):
        return None
    if said := min(_NOTHING_TESTED.finditer(output), key=lambda one: bool(one["brief"]), default=None):
        return said["brief"] or said[0]
    skipped = _ALL_SKIPPED.search(output) if status == 0 else None
    return " ".join(skipped[0].split()) if skipped else None


def untested(why: str) -> Gap:
    return Gap(kind=TEST, detail=printable(f"the test {why}"))
