"""Each kind of tool in Google ADK."""

import os

from cases import ANSWER, MCP_SERVER, Trip, broken, case, get_tide, get_weather, main, plan, ran, twice_marked
from google.adk.agents import Agent, LoopAgent
from google.adk.artifacts.file_artifact_service import FileArtifactService
from google.adk.events import Event
from google.adk.integrations.langchain import LangchainTool
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, BaseTool, FunctionTool, LongRunningFunctionTool, ToolContext, exit_loop
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from google.genai import types
from langchain_core.tools import tool as langchain_tool
from mcp import StdioServerParameters


def agent(*tools, name="a", **options):
    return Agent(name=name, model="gemini-2.5-flash", tools=list(tools), **options)


async def ask(task, root, answer=None):
    """Run the agent, and once more if it waits for an answer. Returns who said what, the state and the artifacts."""
    runner, said = InMemoryRunner(agent=root, app_name="app"), []
    if folder := os.environ.get("ARTIFACTS"):
        runner.artifact_service = FileArtifactService(folder)
    place = {"user_id": "u", "session_id": "s"}
    await runner.session_service.create_session(app_name="app", state={"notes": []}, **place)
    parts = [types.Part(text=task)]
    while parts:
        message, parts = types.Content(role="user", parts=parts), []
        async for event in runner.run_async(new_message=message, **place):
            said += [(event.author, part.text) for part in (event.content and event.content.parts) or () if part.text]
            said += [response.response for response in event.get_function_responses()]
            for call in event.get_function_calls():
                if call.id in (event.long_running_tool_ids or ()):
                    parts.append(types.Part(function_response={"id": call.id, "name": call.name, "response": answer}))
    session = await runner.session_service.get_session(app_name="app", **place)
    artifacts = await runner.artifact_service.list_artifact_keys(app_name="app", **place)
    await runner.close()
    return said, session.state, artifacts


@case
def function(task):
    return ask(task, agent(get_weather))


@case
def parallel(task):
    return ask(task, agent(get_weather, get_tide, plan, twice_marked))


@case
def raising(task):
    return ask(task, agent(broken, on_tool_error_callback=lambda error, **_: {"error": repr(error)}))


@case
def tool_class(task):
    class Booking(BaseTool):
        def _get_declaration(self):
            return types.FunctionDeclaration(name=self.name, parameters_json_schema=Trip.model_json_schema())

        async def run_async(self, *, args, tool_context):
            ran("book")
            return {"booked": args["city"]}

    return ask(task, agent(Booking(name="book", description="Book a trip.")))


@case
def streaming(task):
    def pack(city: str, tool_context: ToolContext):
        """Pack for a trip."""
        ran("pack")
        tool_context.state["packed"] = city
        yield Event(message="Half way")
        yield "Packed"

    return ask(task, agent(pack))


@case
def state(task):
    async def note(text: str, tool_context: ToolContext) -> str:
        """Take a note."""
        ran("note")
        tool_context.state["last"] = text
        tool_context.state["notes"].append(text)
        await tool_context.save_artifact("note.txt", types.Part(text=text))
        return "Noted"

    return ask(task, agent(note, instruction="The last note is {last?}, of {notes}."))


@case
def with_a_node(task):
    def remember(ctx: ToolContext, node_input: str):
        ran("remember")
        ctx.state["remembered"] = node_input

    async def note(text: str, tool_context: ToolContext) -> str:
        """Take a note."""
        await tool_context.run_node(remember, text)
        return "Noted"

    return ask(task, agent(note))


@case
def ending(task):
    def finish(tool_context: ToolContext) -> str:
        """End the loop."""
        ran("finish")
        tool_context.actions.escalate = tool_context.actions.skip_summarization = True
        return "Finished"

    return ask(task, LoopAgent(name="loop", sub_agents=[agent(finish)], max_iterations=3))


@case
def leaving_a_loop(task):
    return ask(task, LoopAgent(name="loop", sub_agents=[agent(exit_loop)], max_iterations=3))


@case
def transfer(task):
    second = agent(name="second", disallow_transfer_to_parent=True, disallow_transfer_to_peers=True)
    return ask(task, agent(sub_agents=[second]))


@case
def structured(task):
    return ask(task, agent(get_weather, output_schema=Trip, output_key="trip"))


@case
def from_langchain(task):
    return ask(task, agent(LangchainTool(langchain_tool(get_weather))))


@case
def agent_as_tool(task):
    return ask(task, agent(AgentTool(agent(get_weather, name="expert", output_key="expert_said"))))


@case
def mcp(task):
    server = StdioServerParameters(command=MCP_SERVER[0], args=MCP_SERVER[1:])
    return ask(task, agent(McpToolset(connection_params=StdioConnectionParams(server_params=server, timeout=60))))


@case
def confirming(task):
    return ask(task, agent(FunctionTool(get_weather, require_confirmation=True)), {"confirmed": ANSWER == "yes"})


@case
def asking(task):
    def book(city: str, tool_context: ToolContext) -> str:
        """Book a trip."""
        if tool_context.tool_confirmation is None:
            tool_context.request_confirmation(hint=f"Book {city}?")
            tool_context.actions.skip_summarization = True
            return "Waiting"
        ran("book")
        return "Heard"

    return ask(task, agent(book), {"confirmed": True, "payload": {"seat": ANSWER}})


@case
def long_running(task):
    def order(city: str) -> None:
        """Order a ticket."""
        ran("order")

    return ask(task, agent(LongRunningFunctionTool(order)), {"ticket": ANSWER})


main()
