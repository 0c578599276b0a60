"""Record one driver, replay it, change its prompt and fork it, as a user would: by the command, with no flag."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar
from urllib.request import urlopen

import msgspec
import zstandard
from scripted_model.server import Server

import tracestore
from compat.cases import Case
from tracestore import Trace
from tracestore.events import Fault, Mismatch, ModelReturned
from tracestore.events.patches import common_length

E = TypeVar("E")

CHECKS = ("Model calls", "As bare", "Tool", "Replay", "Changed prompt", "Fault in the model", "Fault in the tool")

_ENVIRONMENTS = Path(__file__).parents[1] / ".venv" / "compat"
_TRACESTORE = Path(sys.executable).with_name("tracestore")
_WAIT_S = 300
_NOT_COPIED = shutil.ignore_patterns("__pycache__")
# What differs between two bare runs too: random ids, signatures, times, durations, process ids and clients' ports.
_OF_ONE_RUN = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}|\d{8}T\d{6}Z|\d\d:\d\d:\d\d([.,]\d+)?"
    r"|\d+\.\d+ ?s(econds)?\b|process \[\d+\]|127\.0\.0\.1:\d+ -"
    r"| m/[\w,]+ "  # botocore lists its features in the order of a set.
)
_FAULT = "the weather station is down"
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_BASE_URLS = (
    "ANTHROPIC_BASE_URL",
    "AWS_BEDROCK_RUNTIME_ENDPOINT",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
    "GOOGLE_GEMINI_BASE_URL",
    "OLLAMA_HOST",
)
_QUIET = {
    "ANONYMIZED_TELEMETRY": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OTEL_SDK_DISABLED": "true",
}


class Failed(Exception):
    """A check did not hold."""


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failed(otherwise)


def _first_difference(recorded: list[str], bare: list[str]) -> str:
    ours, theirs = "\n".join(recorded), "\n".join(bare)
    start = max(common_length(ours, theirs) - 80, 0)
    return f"recorded {ours[start : start + 300]!r}, bare {theirs[start : start + 300]!r}"


class Trial:
    """The checks on one case, in an empty folder, against a scripted model that counts what reaches it."""

    def __init__(self, case: Case, drivers: Path, folder: Path, model: Server) -> None:
        self._case, self._model, self._mark = case, model, folder / "mark"
        self._project = shutil.copytree(drivers, folder / "project", ignore=_NOT_COPIED)
        self._drivers = drivers
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        (home := folder / "home").mkdir()
        self._mark.touch()
        model.script = case.script
        self._variables = {
            **_QUIET,
            **dict.fromkeys(_KEYS, "scripted-0123456789"),
            **dict.fromkeys(_BASE_URLS, model.url),
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "HOME": str(home),
            "MARK": str(self._mark),
            "PATH": os.environ["PATH"],
        }

    def results(self) -> Iterator[str | Failed]:
        """What each of `CHECKS` found. There are no more after a recording that failed."""
        for check in (
            self._record,
            self._as_bare,
            self._tool,
            self._replay,
            self._changed_prompt,
            self._model_fault,
            self._tool_fault,
        ):
            try:
                yield check()
            except Failed as failure:
                yield failure
                if check == self._record:
                    return

    def _record(self) -> str:
        self._recorded = self._outcome(self._launch(_TRACESTORE, "record", "--"))
        traces = self._traces()
        calls = [call for trace in traces for call in trace.model_calls]
        _require(len(calls) == len(self._model.requests) > 0, f"{len(calls)} of {len(self._model.requests)} are logged")
        _require(all(call.input_tokens and not call.error for call in calls), "a call has no tokens, or has failed")
        _require(not (gaps := [gap for trace in traces for gap in trace.gaps if gap.hides]), f"it has gaps: {gaps}")
        runs = [trace for trace in traces if trace.model_calls]
        _require(len(runs) == (len(self._case.requests) or 1), f"there are {len(runs)} runs")
        self._run = runs[len(runs) // 2]
        self._marks = self._mark.read_text()
        return str(len(calls)) + (f", in {len(runs)} runs" if self._case.requests else "")

    def _as_bare(self) -> str:
        """Whether the agent sends, prints and exits the same without `record`, in the folder as it then found it."""
        sent, stdout, stderr = self._recorded
        aside = self._project.rename(self._project.with_name("recorded"))
        shutil.copytree(self._drivers, self._project, ignore=_NOT_COPIED)
        (lent := self._project.with_name("lent")).mkdir()
        if self._case.marks_tools:  # Only `record` lends an environment our packages.
            for package in (tracestore, msgspec, zstandard):
                (lent / package.__name__).symlink_to(package.__path__[0])
        (home := self._project.with_name("bare-home")).mkdir()  # The recorded run has filled the caches in its own.
        variables, self._variables = self._variables, self._variables | {"PYTHONPATH": str(lent), "HOME": str(home)}
        try:
            bare = self._outcome(self._launch())
        finally:
            self._variables = variables
            shutil.rmtree(self._project)
            aside.rename(self._project)
            self._mark.write_text(self._marks)
        recorded = (sent, stdout, stderr.rpartition("tracestore: recorded run ")[0])
        for name, ours, theirs in zip(("requests", "stdout", "stderr"), recorded, bare, strict=True):
            lines = [_OF_ONE_RUN.sub("...", text).splitlines() for text in (ours, theirs)]
            if self._case.requests:  # A server answers them in any order.
                lines = [sorted(each) for each in lines]
            _require(lines[0] == lines[1], f"its {name} differ: {_first_difference(*lines)}")
        return "the same"

    def _launch(self, *recorder: object) -> subprocess.Popen[str]:
        self._model.sent.clear()
        python = _ENVIRONMENTS / self._case.environment / "bin" / "python"
        process = self._spawn(*recorder, python, *self._case.command.format(port=self._port).split())
        if self._case.requests:
            _ask_at_once(process, self._port, self._case.requests)
        return process

    def _outcome(self, process: subprocess.Popen[str]) -> tuple[str, str, str]:
        """What an agent that exits 0 sent to the model, a request a line, and what it printed on each stream."""
        stdout, stderr = self._finish(process, 0)
        ours = ["accept-encoding"] if self._case.tool == "Bash" else []  # The proxy drops Claude Code's.
        sent = [
            (path, [one for one in headers if one[0] not in ours], body) for path, headers, body in self._model.sent
        ]
        return "\n".join(map(repr, sent)), stdout, stderr

    def _tool(self) -> str:
        if self._case.tool is None:
            return ""
        calls = [call for call in self._run.tool_calls if call.tool == self._case.tool]
        _require(len(calls) == 1 and self._marks, f"it is logged {len(calls)} times, and left {self._marks!r}")
        return "captured" if calls[0].witnessed else "unwitnessed"

    def _replay(self) -> str:
        _require(not self._again("replay", self._run.id, status=0), "it asked the model")
        return "matches"

    def _changed_prompt(self) -> str:
        sources = {path: path.read_text() for path in self._project.glob("*.py")}
        for path, text in sources.items():
            path.write_text(text.replace(*self._case.prompt))
        try:
            _require(not self._again("replay", self._run.id, status=1), "it asked the model")
        finally:
            for path, text in sources.items():
                path.write_text(text)
        _require(self._logged(Mismatch), f"it failed for another reason: {self._printed}")
        return "exits 1"

    def _model_fault(self) -> str:
        self._fork(self._run.model_calls[-1].seq, "429")
        _require(any(result.status == 429 for result in self._logged(ModelReturned)), "no call was refused")
        return "taken"

    def _tool_fault(self) -> str:
        if not (calls := [call for call in self._run.tool_calls if call.tool == self._case.tool]):
            return ""
        sent, printed = self._fork(calls[0].seq, f"error:{_FAULT}")
        if _FAULT in sent:
            return "reaches the model"
        _require(_FAULT in printed, f"neither the model nor the agent showed it: {printed}")
        return "reaches the agent"

    def _fork(self, seq: int, fault: str) -> tuple[str, str]:
        """Give what the fork sent to the model, and what the agent printed."""
        sent = self._again("fork", self._run.id, "--at", seq, "--fault", fault)
        _require(self._logged(Fault), f"it was not taken: {self._printed}")
        return json.dumps(sent), self._printed

    def _again(self, *arguments: object, status: int | None = None) -> list[object]:
        """Run the recording again, and give the requests that reached the model."""
        self._model.requests.clear()
        self._earlier = {trace.id for trace in self._traces()}
        self._finish(self._start(*arguments), status)
        _require(self._mark.read_text() == self._marks, "the tool really acted")
        return list(self._model.requests)

    def _start(self, *arguments: object) -> subprocess.Popen[str]:
        return self._spawn(_TRACESTORE, *arguments)

    def _spawn(self, *words: object) -> subprocess.Popen[str]:
        return subprocess.Popen(
            list(map(str, words)),
            cwd=self._project,
            env=self._variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def _finish(self, process: subprocess.Popen[str], status: int | None) -> tuple[str, str]:
        try:
            stdout, stderr = process.communicate(timeout=_WAIT_S)
        except subprocess.TimeoutExpired:
            process.terminate()
            raise Failed(f"it did not end: {''.join(process.communicate())}") from None
        self._printed = stdout + stderr
        _require(status in (None, process.returncode), f"it exits {process.returncode}: {self._printed}")
        return stdout, stderr

    def _logged(self, kind: type[E]) -> list[E]:
        """The events of a kind in the runs that the last command made."""
        return [event for trace in self._traces() if trace.id not in self._earlier for event in trace.rare(kind)]

    def _traces(self) -> list[Trace]:
        with tracestore.open(self._project / ".tracestore") as store:
            return list(store.selection(origins=["all"]).traces())


def _ask_at_once(server: subprocess.Popen[str], port: int, paths: tuple[str, ...]) -> None:
    """Wait for a server to listen, send it these requests together, and stop it as Ctrl-C would."""
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
        time.sleep(0.1)
    try:
        with ThreadPoolExecutor(len(paths)) as pool:
            list(pool.map(lambda path: urlopen(f"http://127.0.0.1:{port}{path}", timeout=_WAIT_S).read(), paths))
    except OSError as error:
        raise Failed(f"a request failed: {error}") from None
    finally:
        server.send_signal(signal.SIGINT)
