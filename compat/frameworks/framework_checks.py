"""What must hold for the tools of every framework.

A framework takes seconds to import, so its program in agents/ runs all its cases in one process, and each check starts
that once. A case's task is `case:NAME`, by which the scripted model knows which steps to play.
"""

import difflib
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import ClassVar

import pytest
import scripted_server
from scripted_model import server as scripted
from scripted_model.script import Call, Turn

import tracestore
from support import COMMAND, ROOT, newest

AGENTS = Path(__file__).with_name("agents")
QUIET = {
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "PYTHONFAULTHANDLER": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
}
PARIS = {"city": "Paris"}
TRIP = {"city": "Paris", "days": 3}


def compat_python(environment):
    python = ROOT / ".venv" / "compat" / environment / "bin" / "python"
    if not python.exists():
        pytest.fail(f"{python} is missing. `make compat` builds it.")
    return str(python)


@dataclass
class Case:
    """What the model says in one case, and what the log must then hold."""

    steps: list
    """Each is a text, or a list of calls as (tool, arguments). A text follows the last."""
    logged: list | None = None
    """The calls in the log, if they are not just those of the steps."""
    failed: tuple = ()
    has_ids: bool = True
    prints: str = ""
    """Part of what the program prints for it."""
    tells_model: bool = True
    """Whether the result of its first call is sent to the model."""
    inner: dict = field(default_factory=dict)
    """The steps of the agents that it calls, by their task's name."""

    def calls(self):
        asked = [call for step in self.steps if not isinstance(step, str) for call in step]
        return asked if self.logged is None else self.logged


def case_of(value):
    found = re.search(r"case:(\w+)", json.dumps(value))
    return found and found[1]


def by_case(requests):
    grouped = {}
    for request in requests:
        grouped.setdefault(case_of(request), []).append(request)
    return grouped


def steady(request):
    """A request without what differs between two unrecorded runs: made-up ids, and the order of parallel results."""
    request = json.loads(re.sub(r"(tooluse_\w+_)\d+", r"\1", json.dumps(request)))
    request.get("messages", []).sort(key=lambda message: message.get("tool_call_id", ""))
    return request


def differences(got, expected):
    """How the cases differ, as the lines of a diff."""
    lines = [json.dumps(one, indent=1, sort_keys=True).splitlines() for one in (expected, got)]
    return "\n".join(difflib.unified_diff(*lines, lineterm=""))


class Program:
    """A framework's program, with its store and its scripted model."""

    def __init__(self, checks, folder, server):
        self.server, self.folder = server, folder
        self.command = [compat_python(checks.ENVIRONMENT), str(AGENTS / checks.PROGRAM)]
        self.environment = QUIET | {
            "PATH": os.environ["PATH"],
            "TRACESTORE_DIR": str(folder / "store"),
            "OPENAI_BASE_URL": f"{server.url}/v1",
            "GOOGLE_GEMINI_BASE_URL": server.url,
            "OPENAI_API_KEY": "dummy",
            "GOOGLE_API_KEY": "dummy",
            "PYTHONDONTWRITEBYTECODE": "1",
            "MCP_SERVER": json.dumps([sys.executable, str(ROOT / "fixtures" / "agents" / "agent_mcp.py"), "serve"]),
        }
        (folder / "work").mkdir()

    def run(self, *command, status=0, home="home", **variables):
        """The finished process, with the `requests` that it sent and the tools that `ran`."""
        (self.folder / home).mkdir(exist_ok=True)
        self.server.requests.clear()
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder / "work",
            env=self.environment | {"HOME": str(self.folder / home)} | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, done.stdout[-3000:] + done.stderr[-6000:]
        done.requests, done.ran = list(self.server.requests), re.findall(r"RAN (\w+)", done.stderr)
        done.said = re.findall(r"^case \w+: .*", done.stdout, re.MULTILINE)
        return done

    def tracestore(self, *words, **options):
        return self.run(COMMAND, *words, **options)

    def record(self, *cases, flags=(), **options):
        done = self.tracestore("record", *flags, "--", *self.command, *cases, **options)
        done.trace = self.newest("recorded")
        return done

    def newest(self, origin):
        with tracestore.open(self.folder / "store") as store:
            return newest(store, origin)


def calls_by_case(trace):
    """The tool calls, by the case that had last marked its start."""
    starts = [(call.seq, call.args["name"]) for call in trace.tool_calls if call.tool == "start_case"]
    grouped = {name: [] for _, name in starts}
    for call in trace.tool_calls:
        if call.tool != "start_case":
            grouped[max(start for start in starts if start[0] < call.seq)[1]].append(call)
    return grouped


class FrameworkChecks:
    """Subclass it with the three constants. The case `function` must call `get_weather` once."""

    ENVIRONMENT: str
    PROGRAM: str
    CASES: ClassVar[dict[str, Case]]

    @pytest.fixture(scope="class")
    @classmethod
    def program(cls, tmp_path_factory):
        scripts = {name: case.steps for name, case in cls.CASES.items()}
        scripts |= {name: steps for case in cls.CASES.values() for name, steps in case.inner.items()}

        def play(conversation, options, credential):
            name = case_of(conversation.items)
            turn = sum(role == "assistant" for role, _ in groupby(item.get("role") for item in conversation.items))
            # DSPy numbers its turns in the request.
            turn = max(
                [turn, *(int(number) - 1 for number in re.findall(r"Turn (\d+) of", json.dumps(conversation.items)))]
            )
            step = [*scripts[name], "Done"][min(turn, len(scripts[name]))]
            if isinstance(step, str):
                return Turn(step)
            tools = [tool.get("function", tool).get("name", "") for tool in conversation.fields.get("tools") or []]
            # A framework may make its own name for an MCP server's tool.
            calls = [(tools[0] if name == "mcp" and tool not in tools else tool, args) for tool, args in step]
            if calls[0][0] not in tools:
                return Turn("Done")  # This agent has taken over from the one that the step is for.
            return Turn(calls=tuple(Call(f"id_{name}_{turn}_{at}", *call) for at, call in enumerate(calls)))

        with pytest.MonkeyPatch.context() as patch, scripted_server.serve() as server:
            patch.setattr(scripted, "next_turn", play)
            yield Program(cls, tmp_path_factory.mktemp("framework"), server)

    @pytest.fixture(scope="class")
    @classmethod
    def recorded(cls, program):
        return program.record()

    def test_the_agent_sends_and_gets_what_it_does_unrecorded(self, program, recorded):
        bare = program.run(*program.command, home="bare")
        assert recorded.said == bare.said and sorted(recorded.ran) == sorted(bare.ran)
        assert not (found := differences(*(by_case(map(steady, one.requests)) for one in (recorded, bare)))), found
        for (name, case), line in zip(self.CASES.items(), recorded.said, strict=True):
            assert line.startswith(f"case {name}:") and case.prints in line

    def test_each_call_is_logged_once(self, recorded):
        def listed(calls):
            return sorted(json.dumps(call, sort_keys=True) for call in calls)

        logged = {
            name: listed(
                [call.tool, call.args, call.witnessed, call.ok is False, bool(call.provider_id)] for call in calls
            )
            for name, calls in calls_by_case(recorded.trace.stored).items()
        }
        expected = {
            name: listed([tool, args, True, tool in case.failed, case.has_ids] for tool, args in case.calls())
            for name, case in self.CASES.items()
        }
        assert not (found := differences(logged, expected)), found
        assert all(call.provider_id.startswith("id_") for call in recorded.trace.tool_calls if call.provider_id)
        assert len(recorded.trace.model_calls) == len(recorded.requests)
        assert not recorded.trace.of_type(tracestore.events.Gap)

    def test_a_replay_runs_no_tool_and_ends_alike(self, program, recorded):
        again = program.tracestore("replay", recorded.trace.id)
        assert (again.requests, again.ran) == ([], [])
        assert not (found := differences(again.said, recorded.said)), found

    def test_a_changed_prompt_diverges(self, program, recorded):
        again = program.tracestore("replay", recorded.trace.id, status=1, TASK="And be quick.")
        assert (again.requests, again.ran) == ([], []) and "be quick" in again.stdout + again.stderr

    def test_a_forks_fault_reaches_the_model(self, program):
        trace = program.record("function", home="fork").trace
        seq = calls_by_case(trace)["function"][0].seq
        fork = program.tracestore("fork", trace.id, "--at", seq, "--fault", "error:no forecast", home="fork")
        assert "no forecast" in json.dumps(fork.requests[0]) and "Sunny" not in json.dumps(fork.requests)
        assert fork.ran == []

    def test_a_policy_holds_for_every_kind(self, program):
        policy = program.folder / "policy.yaml"
        policy.write_text("rules: [{tool: start_case, then: approve}, {tool: '*', then: reject, why: not today}]")
        done = program.record(*self.telling(), flags=("--policy", policy), home="policy")
        assert done.ran == [] and self.not_told("not today", done) == []

    def test_a_sources_result_reaches_the_model_from_every_kind(self, program):
        done = program.record(*self.telling(), RESULT="Hail, they say", home="result")
        assert done.ran == [] and self.not_told("Hail, they say", done) == []

    def telling(self):
        return [name for name, case in self.CASES.items() if case.tells_model and case.calls()]

    def not_told(self, text, done):
        requests = by_case(done.requests)
        return [name for name in self.telling() if text not in json.dumps(requests[name])]


class AsksAPerson:
    """For a framework with cases in which the program answers for a person, as ANSWER says."""

    ASKING: tuple[str, ...]

    def test_a_replay_with_another_answer_diverges(self, program):
        for case in self.ASKING:
            trace = program.record(case).trace
            assert [one.verdict for one in trace.of_type(tracestore.events.Decision)][-1] in ("approved", "answered")
            again = program.tracestore("replay", trace.id, status=1, ANSWER="no")
            assert (again.requests, again.ran) == ([], [])
