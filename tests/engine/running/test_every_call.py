"""Every action is a call: those that nothing answers, Responses' own kinds, and those that a provider runs."""

import asyncio
import contextlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import anthropic
import openai
import pytest
from openai.types.responses import ResponseInputItemParam
from pydantic import BaseModel, TypeAdapter

import tracestore
from tracestore import ReplayError, dialects, engine
from tracestore.dialects.incidental import without_ids
from tracestore.engine.experiments.experiment import Experiment
from tracestore.engine.experiments.forks import ForkRunner
from tracestore.engine.running.plan import Plan
from tracestore.engine.running.replay.live_calls import Vetting
from tracestore.engine.running.replay.permissions import Permissions, SandboxOptions
from tracestore.engine.running.sandbox.settings import FREE, Confinement, Sandboxing

RESPONSES = dialects.named("responses")
HI = [{"role": "user", "content": "hi"}]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(request := json.loads(self.rfile.read(int(self.headers["content-length"]))))
        body = self.server.replies.pop(0)
        kind, text = "application/json", json.dumps(body)
        if request.get("stream"):
            events = [{"type": "response.created"}, {"type": "response.completed", "response": body}]
            kind, text = "text/event-stream", "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        self.send_response(200)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def provider(model, monkeypatch):
    """A scripted model that gives the bodies in its `replies`, in order."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.requests = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


def response(*items):
    return {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": list(items)}


def said(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}


def message(*blocks):
    return {"id": "msg_1", "type": "message", "role": "assistant", "content": list(blocks), "stop_reason": "end_turn"}


def asking(*calls):
    """A Chat Completions reply. Each call is an id, a name and arguments."""
    [asked] = dialects.CHAT.write(tracestore.Turn("assistant", "", [dialects.Requested(*call) for call in calls]))
    return {"id": "c", "choices": [{"index": 0, "message": asked, "finish_reason": "stop"}]}


def chat(*messages, **settings):
    return {"model": "m", "messages": [*HI, *messages], **settings}


def offering(*names):
    return [dialects.CHAT.offer(name=name, description="", parameters={}) for name in names]


def calls_of(store, *exchanges):
    with store.run() as run:
        for request, reply in exchanges:
            run.model_call("m", request, reply)
    return store.trace(run.id).tool_calls


def recorded(store, agent):
    with store.run(capture=True) as run:
        agent()
    return store.trace(run.id)


def fork(store, trace, agent, step=0, **options):
    with engine.fork(store, trace.id, trace.model_calls[step].seq, model="other", **options) as run:
        agent()
    return store.trace(run.id)


def test_a_call_that_ends_the_run_counts(store):
    first, result = asking(("1", "bash", {"command": "ls"})), {"role": "tool", "tool_call_id": "1", "content": "a"}
    calls = calls_of(store, (chat(), first), (chat(result), asking(("1", "bash", {"command": "submit"}))))
    assert [(call.args["command"], call.result) for call in calls] == [("ls", "a"), ("submit", None)]
    assert (calls[1].witnessed, calls[1].end_seq, calls[1].ok) == (False, None, None)
    assert calls[0].call_id != calls[1].call_id
    assert store.sql("SELECT count(*) FROM tool_calls WHERE end_seq IS NULL").fetchall() == [(1,)]
    assert engine.check(store.trace("last")).ok


def test_unanswered_calls_that_share_an_id_all_count(store):
    later = chat({"role": "user", "content": "more"})
    calls = calls_of(store, (chat(), asking(("1", "mail", {"to": "a"}))), (later, asking(("1", "mail", {"to": "b"}))))
    assert [call.args["to"] for call in calls] == ["a", "b"]


def test_a_call_with_no_id_gets_its_result(store):
    asked = {"role": "assistant", "function_call": {"name": "add", "arguments": "{}"}}
    later = chat(asked, {"role": "function", "name": "add", "content": "5"})
    [call] = calls_of(store, (chat(), {"choices": [{"message": asked}]}), (later, asking()))
    assert (call.tool, call.result[0], call.provider_id) == ("add", "5", None)


def test_a_reply_that_was_asked_for_again_made_no_call(store):
    calls = calls_of(store, (chat(), asking(("1", "mail", {}))), (chat(model="other"), asking(("2", "post", {}))))
    assert [call.tool for call in calls] == ["post"]


def test_a_captured_tool_has_only_the_calls_that_the_boundary_saw(store):
    with store.run() as run:
        run.model_call("m", chat(), asking(("1", "mail", {"to": "a"}), ("2", "mail", {"to": "b"})))
        tracestore.tool(lambda to: "sent", name="mail")("a")
    assert [(call.args, call.witnessed) for call in store.trace(run.id).tool_calls] == [({"to": "a"}, True)]


def test_calls_after_the_one_at_which_a_replay_stopped_were_not_made(store, provider):
    def agent(to="a"):
        openai.OpenAI().chat.completions.create(**chat())
        tracestore.tool(lambda to: "sent", name="mail")(to)
        tracestore.tool(lambda: "sent", name="post")()

    provider.replies = [asking(("1", "mail", {"to": "a"}), ("2", "post", {}))]
    trace = recorded(store, agent)
    with pytest.raises(ReplayError), engine.replay(store, trace.id) as again:
        agent("b")
    assert [call.tool for call in store.trace(again.id).tool_calls] == ["mail"]


def naming(tool):
    return {"type": "function", "function": {"name": tool}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "settings", "is_action"),
    [
        ("final_answer", {}, False),
        ("transfer_to_agent", {}, False),
        ("transfer_to_account", {}, True),
        ("Verdict", {"tool_choice": "required"}, False),
        ("Verdict", {"tool_choice": {"type": "any"}}, False),
        ("joke", {"tool_choice": naming("joke"), "parallel_tool_calls": False}, False),
        ("Bash", {"tool_choice": "auto"}, True),
        ("refund", {"tool_choice": naming("refund")}, True),
    ],
)
def test_control_flow_and_structured_output_are_no_actions(tool, settings, is_action, store):
    request = chat(tools=offering(tool), **settings)
    assert bool(calls_of(store, (request, asking(("1", tool, {"n": 1}))))) == is_action
    vetting = Vetting(store.trace("last"), Plan("run"))
    assert vetting.allows(request, dialects.Requested("2", tool, {"n": 2})) != is_action


def test_a_forced_tool_that_ran_or_is_unknown_is_not_taken_for_a_schema(store):
    request = chat(tools=offering("Bash", "Wipe"), tool_choice="required")
    later = request | chat({"role": "tool", "tool_call_id": "1", "content": "a"})
    assert len(calls_of(store, (request, asking(("1", "Bash", {}))), (later, asking(("2", "Bash", {}))))) == 2
    vetting = Vetting(store.trace("last"), Plan("run"))
    assert not any(vetting.allows(request, dialects.Requested("3", tool, {"n": 1})) for tool in ("Bash", "Wipe"))


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["langchain", "pydantic_ai"])
def test_a_fork_is_not_stopped_by_structured_output(framework, store, provider):
    class Verdict(BaseModel):
        score: int

    def langchain():
        from langchain_openai import ChatOpenAI

        scores.append(ChatOpenAI(model="m").with_structured_output(Verdict, method="function_calling").invoke("hi"))

    def pydantic_ai():
        from pydantic_ai import Agent, ToolOutput

        agent = Agent("openai-chat:m", output_type=ToolOutput(Verdict, name="judge"))
        scores.append(asyncio.run(agent.run("hi")).output)

    scores, (agent, tool) = [], (langchain, "Verdict") if framework == "langchain" else (pydantic_ai, "judge")
    whole = {"object": "chat.completion", "created": 1, "model": "m"}
    provider.replies = [asking(("1", tool, {"score": score})) | whole for score in (1, 2)]
    trace = recorded(store, agent)
    assert fork(store, trace, agent).tool_calls == trace.tool_calls == []
    assert scores == [Verdict(score=1), Verdict(score=2)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "ok"),
    [
        ("Chunk ID: 0e\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n", True),
        ("Chunk ID: 0e\nWall time: 0.1 seconds\nProcess exited with code 3\nOutput:\n", False),
        ("Wall time: 1 seconds\nProcess running with session ID 7\nOutput:\nProcess exited with code 0\n", None),
        ("Exit code: 1\nWall time: 0 seconds\nOutput:\n", False),
        ('{\n  "returncode": 0,\n  "output": "<returncode>1</returncode>"\n}', True),
        ("<returncode>-9</returncode>\n<output>\n</output>", False),
        ("the log says <returncode>1</returncode>", None),
    ],
)
def test_an_exit_code_counts_only_at_the_head_of_a_result(text, ok, store):
    result = {"role": "tool", "tool_call_id": "1", "content": text}
    [call] = calls_of(store, (chat(), asking(("1", "bash", {}))), (chat(result), asking()))
    assert call.ok is ok


def test_anthropic_says_which_calls_failed(store):
    marks = [{"is_error": True}, {"is_error": False}, {}, {"content": "<returncode>1</returncode>"}]
    uses = [{"type": "tool_use", "id": str(place), "name": "Bash", "input": {}} for place in range(4)]
    results = [{"type": "tool_result", "tool_use_id": str(place), **mark} for place, mark in enumerate(marks)]
    calls = calls_of(store, (chat(), message(*uses)), (chat({"role": "user", "content": results}), message()))
    assert [call.ok for call in calls] == [False, True, True, False]


def exited(code):
    return [{"stdout": "out", "stderr": "", "outcome": {"type": "exit", "exit_code": code}}]


SCREEN = {"type": "computer_screenshot", "image_url": "data:image/png;base64,AA=="}
LOCAL = {"type": "exec", "command": ["ls"], "env": {}}
EDIT = {"type": "update_file", "path": "a.py", "diff": "+1"}
CLICK = {"type": "click", "x": 1, "y": 2, "button": "left"}
KINDS = {
    "shell": ("shell_call", {"action": {"commands": ["ls"]}}, {"commands": ["ls"]}),
    "local_shell": ("local_shell_call", {"action": LOCAL}, LOCAL),
    "apply_patch": ("apply_patch_call", {"operation": EDIT}, EDIT),
    "query": ("custom_tool_call", {"name": "query", "input": "SELECT 1"}, {"input": "SELECT 1"}),
    "computer": ("computer_call", {"actions": [CLICK], "pending_safety_checks": []}, {"actions": [CLICK]}),
}


def call_item(tool):
    kind, fields, _ = KINDS[tool]
    return {"type": kind, "id": "item_1", "call_id": "c1", "status": "completed", **fields}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "output", "result", "ok"),
    [
        ("shell", {"call_id": "c1", "output": exited(0)}, "out", True),
        ("shell", {"call_id": "c1", "output": exited(2)}, ["out", {"type": "exit", "exit_code": 2}], False),
        ("local_shell", {"id": "c1", "output": "out"}, "out", None),
        ("apply_patch", {"call_id": "c1", "status": "failed", "output": "no file"}, "no file", False),
        ("apply_patch", {"call_id": "c1", "status": "completed"}, "", True),
        ("query", {"call_id": "c1", "output": "1", "status": "completed"}, "1", None),
        ("computer", {"call_id": "c1", "output": SCREEN}, ["", SCREEN], None),
    ],
)
def test_each_kind_of_responses_call(tool, output, result, ok, store):
    item, output = call_item(tool), {"type": f"{KINDS[tool][0]}_output", **output}
    [call] = calls_of(store, ({"input": HI}, response(item)), ({"input": [*HI, item, output]}, response(said("done"))))
    assert (call.tool, call.args, call.result, call.ok) == (tool, KINDS[tool][2], result, ok)

    swapped = RESPONSES.with_result(output, "c1", "other", True)
    TypeAdapter(ResponseInputItemParam).validate_python(swapped)
    [turn] = RESPONSES.turns(swapped)
    assert (turn.answers, turn.text) == ("c1", "" if tool == "computer" else "other")
    assert turn.failed == (tool in ("shell", "apply_patch")) and swapped["output"] != output.get("output")


def test_a_result_is_compared_with_its_call_and_not_its_id():
    calls = {}
    asked = without_ids(call_item("shell"), calls)
    assert without_ids({"type": "shell_call_output", "call_id": "c1", "output": []}, calls)["answers"] == asked


def test_a_stream_that_was_cut_has_the_input_that_arrived():
    events = [{"type": "response.output_item.added", "output_index": 0, "item": call_item("query") | {"input": ""}}]
    events += [{"type": "response.custom_tool_call_input.delta", "output_index": 0, "delta": text} for text in "ab"]
    assert RESPONSES.reply(RESPONSES.streaming.assemble(events)).calls[0].args == {"input": "ab"}


@pytest.mark.slow
def announced_cost(store, trace, confinement):
    runner = ForkRunner(store, trace, ["true"], Permissions(sandbox=SandboxOptions(sandbox=False)), calls_max=1)
    runner.confinement, said = confinement, []
    with Experiment(runner, [], announce=said.append) as experiment:
        experiment.announce_cost("it")
    return said[0]


def test_a_fork_stops_at_a_new_uncaptured_shell_call(store, provider):
    def agent():
        got.extend(openai.OpenAI().responses.create(model="m", input="hi", tools=[{"type": "shell"}], stream=True))

    got, new = [], call_item("shell") | {"action": {"commands": ["rm a"]}}
    provider.replies = [response(call_item("shell")), response(new)]
    trace = recorded(store, agent)
    got.clear()
    with pytest.raises(ReplayError, match="--allow shell"):
        fork(store, trace, agent)
    assert got == []
    assert "shell, which is not captured" in announced_cost(store, trace, FREE)
    assert announced_cost(store, trace, Confinement(Sandboxing())) == "it will call live: the model, after the change"
    for sandbox, is_vetted in (("closed", False), ("open", True), (None, True)):
        assert Vetting(trace, Plan(trace.id, sandbox=sandbox)).applies_to(RESPONSES, provider.requests[0]) == is_vetted


MCP_CALL = {"type": "mcp_call", "id": "m1", "server_label": "shop", "name": "refund", "arguments": '{"order": 7}'}
MCP_USE = {"type": "mcp_tool_use", "id": "m1", "server_name": "shop", "name": "refund", "input": {"order": 7}}


def test_what_openai_runs_is_a_call(store):
    reply = response(
        MCP_CALL | {"output": "paid"},
        MCP_CALL | {"id": "m2", "error": "no such order"},
        {"type": "web_search_call", "id": "w", "status": "failed", "action": {"type": "search", "query": "a"}},
        {"type": "code_interpreter_call", "id": "p", "status": "interpreting", "code": "1", "container_id": "c"},
        {"type": "file_search_call", "id": "f", "status": "completed", "queries": ["a"], "results": None},
        {"type": "image_generation_call", "id": "i", "status": "completed", "result": "AA=="},
        call_item("shell") | {"environment": {"type": "container_reference", "container_id": "c"}},
        {"type": "shell_call_output", "call_id": "c1", "output": exited(0)},
        {"type": "tool_search_call", "call_id": None, "execution": "server", "arguments": {"paths": ["crm"]}},
        {"type": "tool_search_output", "call_id": None, "status": "completed", "tools": [{"name": "crm"}]},
        {"type": "program", "call_id": "p1", "code": "1 + 1"},
        {"type": "program_output", "call_id": "p1", "status": "completed", "result": "2"},
        said("done"),
    )
    calls = calls_of(store, ({"input": HI}, reply), ({"input": [*HI, *reply["output"], *HI]}, response(said("ok"))))
    assert [(call.tool, call.args, call.result, call.ok) for call in calls] == [
        ("refund", {"order": 7}, "paid", True),
        ("refund", {"order": 7}, "no such order", False),
        ("web_search", {"type": "search", "query": "a"}, "", False),
        ("code_interpreter", {"code": "1"}, None, None),
        ("file_search", {"queries": ["a"]}, "", True),
        ("image_generation", {}, "AA==", True),
        ("shell", {"commands": ["ls"]}, "out", True),
        ("tool_search", {"paths": ["crm"]}, "crm", True),
        ("program", {"code": "1 + 1"}, "2", True),
    ]
    assert {(call.served_from, call.witnessed) for call in calls} == {("provider", False)}
    assert (RESPONSES.reply(reply).text, RESPONSES.reply(reply).calls) == ("done", [])


def test_what_anthropic_runs_is_a_call_even_across_a_pause(store):
    def use(name):
        return {"type": "server_tool_use", "id": name, "name": name, "input": {}}

    def result(name, content):
        return {"type": f"{name}_tool_result", "tool_use_id": name, "content": content}

    paid = {"type": "mcp_tool_result", "tool_use_id": "m1", "is_error": False, "content": "paid"}
    first = message(MCP_USE, paid, use("web_search"))
    second = message(
        result("web_search", {"type": "web_search_tool_result_error", "error_code": "unavailable"}),
        use("code_execution"),
        result("code_execution", {"type": "code_execution_result", "return_code": 1}),
    )
    calls = calls_of(store, (chat(), first), (chat({"role": "assistant", "content": first["content"]}), second))
    assert [(call.tool, call.ok, call.end_seq > call.seq, call.served_from) for call in calls] == [
        ("refund", True, False, "provider"),
        ("web_search", False, True, "provider"),
        ("code_execution", False, False, "provider"),
    ]


SHOP = {"type": "mcp", "server_label": "shop", "server_url": "http://127.0.0.1/mcp", "require_approval": "never"}


@pytest.mark.slow
@pytest.mark.parametrize("api", ["responses", "messages", "toolset"])
def test_a_fork_offers_only_the_remote_tools_that_are_allowed(api, store, provider):
    def agent():
        if api == "responses":
            return openai.OpenAI().responses.create(model="m", input="hi", tools=[SHOP])
        toolset = {"tools": [{"type": "mcp_toolset", "mcp_server_name": "shop"}]} if api == "toolset" else {}
        servers = [{"type": "url", "name": "shop", "url": SHOP["server_url"]}]
        return anthropic.Anthropic().beta.messages.create(**chat(max_tokens=9, mcp_servers=servers, **toolset))

    def offered():
        [server] = trace.model_calls[0].dialect.hosting.servers(provider.requests[-1])
        return server.tools

    provider.replies = [response(MCP_CALL) if api == "responses" else message(MCP_USE)] * 4
    trace = recorded(store, agent)
    for allow in ([], ["get_weather"]):
        with pytest.raises(ReplayError, match=r"remote server shop.*--allow refund"):
            fork(store, trace, agent, allow=allow)
    assert len(provider.requests) == 1
    for options, tools in (({"allow": ["refund"]}, ["refund"]), ({"allow": ["shop"]}, None), ({"live_tools": 1}, None)):
        fork(store, trace, agent, **options)
        assert offered() == tools
    assert len(provider.requests) == 4


def test_read_only_remote_tools_pass_and_an_approval_of_another_does_not(store, provider):
    def agent():
        client = openai.OpenAI()
        client.responses.create(model="m", input="hi", tools=[SHOP | {"allowed_tools": {"read_only": True}}])
        client.responses.create(model="m", input=[held, approval], tools=[SHOP | {"allowed_tools": ["find", "refund"]}])

    held = MCP_CALL | {"type": "mcp_approval_request"}
    approval = {"type": "mcp_approval_response", "approval_request_id": "m1", "approve": True}
    provider.replies = [response(said("ok"))] * 3
    trace = recorded(store, agent)
    with pytest.raises(ReplayError, match="--allow refund"):
        fork(store, trace, agent, allow=["find"])
    assert len(provider.requests) == 3


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
def test_a_fork_sends_a_kept_conversation_whole_and_never_names_it(stream, store, provider):
    def agent():
        for text, conversation in (("1", "a"), ("x", "b"), ("2", {"id": "a"}), ("3", "a")):
            reply = openai.OpenAI().responses.create(model="m", conversation=conversation, input=text, stream=stream)
            for event in reply if stream else ():
                if event.type == "response.completed":
                    break

    def texts(request):
        assert "conversation" not in request
        return [turn.text for item in request["input"] for turn in RESPONSES.turns(item)]

    provider.replies = [response(said(text)) for text in ("one", "ex", "two", "three", "TWO", "THREE", "III")]
    forked = fork(store, recorded(store, agent), agent, step=2)
    assert list(map(texts, provider.requests[4:])) == [["1", "one", "2"], ["1", "one", "2", "TWO", "3"]]
    fork(store, forked, agent, step=3)
    assert texts(provider.requests[-1]) == ["1", "one", "2", "TWO", "3"]


def sdk_tool(tool, ran):
    """One of the Agents SDK's own kinds of tool, which notes in `ran` what it is given."""
    import agents

    def execute(request):
        ran.append(request.data.action)
        if tool == "local_shell":
            return "out"
        return agents.ShellResult([agents.ShellCommandOutput("out", outcome=agents.ShellCallOutcome("exit", 2))])

    class Editor:
        async def update_file(self, operation):
            ran.append(operation)
            return agents.ApplyPatchResult("completed", "out")

    methods = dict.fromkeys(agents.Computer.__abstractmethods__, lambda self: "AA==")
    screen = type("Screen", (agents.Computer,), methods | {"click": lambda self, x, y, button: ran.append((x, y))})
    return {
        "shell": lambda: agents.ShellTool(executor=execute),
        "local_shell": lambda: agents.LocalShellTool(executor=execute),
        "apply_patch": lambda: agents.ApplyPatchTool(editor=Editor()),
        "query": lambda: agents.CustomTool("query", "Query.", lambda context, text: ran.append(text) or "out"),
        "computer": lambda: agents.ComputerTool(computer=screen()),
    }[tool]()


@pytest.mark.slow
@pytest.mark.parametrize("tool", KINDS)
def test_the_agents_sdks_own_tools_are_captured(tool, store, provider):
    from agents import Agent, Runner

    def agent():
        sys.modules["agents.models.openai_provider"]._http_client = None
        return asyncio.run(Runner.run(Agent(name="a", model="m", tools=[sdk_tool(tool, ran)]), "hi"))

    ran = []
    provider.replies = [response(call_item(tool)), response(said("done"))] * 3
    agent()
    trace = recorded(store, agent)
    assert provider.requests[3] == provider.requests[1]
    [call] = trace.tool_calls
    assert (call.tool, call.args, call.witnessed, call.ok) == (tool, KINDS[tool][2], True, tool != "shell")
    with engine.replay(store, trace.id):
        agent()
    assert len(ran) == 2

    # A computer's result is a picture, so the model cannot be told of a refusal.
    ending = pytest.raises(tracestore.ToolError) if tool == "computer" else contextlib.nullcontext()
    with store.run(capture=True, policy=engine.Policy(above_autonomy="reject")) as run, ending:
        agent()
    assert len(ran) == 2 and [call.decision for call in store.trace(run.id).tool_calls] == ["rejected"]


def test_a_tool_that_its_recording_did_not_capture_runs_again(store, provider):
    from agents import Agent, Runner

    def agent():
        sys.modules["agents.models.openai_provider"]._http_client = None
        return asyncio.run(Runner.run(Agent(name="a", model="m", tools=[sdk_tool("shell", ran)]), "hi"))

    ran = []
    provider.replies = [response(call_item("shell")), response(said("done"))]
    with mock.patch("tracestore.capture.executions.ToolExecution._cross", return_value=None):
        trace = recorded(store, agent)
    with (again := engine.replay(store, trace.id)):
        agent()
    assert [call.witnessed for call in trace.tool_calls] == [False] and len(ran) == 2 and again.report.ok
