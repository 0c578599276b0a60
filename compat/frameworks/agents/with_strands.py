"""Each kind of tool in Strands."""

import time

from cases import ANSWER, MCP_SERVER, Trip, broken, case, get_tide, get_weather, main, plan, ran, twice_marked
from mcp import StdioServerParameters, stdio_client
from strands import Agent, ToolContext, tool
from strands.hooks import AfterToolCallEvent, BeforeToolCallEvent
from strands.models.openai import OpenAIModel
from strands.multiagent import Swarm
from strands.tools import PythonAgentTool
from strands.tools.mcp import MCPClient
from strands.types.tools import AgentTool

SPEC = {"name": "book", "description": "Book a trip.", "inputSchema": {"json": Trip.model_json_schema()}}


def agent(*tools, **options):
    return Agent(model=OpenAIModel(model_id="gpt-4o"), tools=list(tools), callback_handler=None, **options)


def ask(task, asked, **options):
    seen = []

    def note_progress(tool_stream_event=None, **_):
        if tool_stream_event and isinstance(tool_stream_event["data"], str):
            seen.append(tool_stream_event["data"])

    asked.callback_handler = note_progress
    asked.hooks.add_callback(AfterToolCallEvent, lambda event: seen.append(f"{event.result} {event.exception!r}"))
    result = asked(task, **options)
    while result.stop_reason == "interrupt":
        result = asked(
            [{"interruptResponse": {"interruptId": one.id, "response": ANSWER}} for one in result.interrupts]
        )
    return str(result), sorted(seen), asked.state.get()


@case
def function(task):
    return ask(task, agent(tool(get_weather)))


@case
def parallel(task):
    return ask(task, agent(*map(tool, (get_weather, get_tide, plan, twice_marked))))


@case
def raising(task):
    return ask(task, agent(tool(broken)))


@case
def streaming(task):
    @tool
    async def pack(city: str):
        """Pack for a trip."""
        ran("pack")
        yield "Half way"
        yield f"Packed for {city}"

    return ask(task, agent(pack))


@case
def module_style(task):
    def book(tool_use, **shared):
        ran("book")
        return {"toolUseId": tool_use["toolUseId"], "status": "error", "content": [{"text": "It is full"}]}

    return ask(task, agent(PythonAgentTool("book", SPEC, book)))


@case
def tool_class(task):
    class Booking(AgentTool):
        tool_name, tool_spec, tool_type = "book", SPEC, "python"

        async def stream(self, tool_use, invocation_state, **kwargs):
            ran("book")
            yield "Half way"
            yield {"toolUseId": tool_use["toolUseId"], "status": "success", "content": [{"json": tool_use["input"]}]}

    return ask(task, agent(Booking()))


@case
def state(task):
    @tool(context=True)
    def note(text: str, before_s: float, after_s: float, tool_context: ToolContext) -> str:
        """Take a note."""
        ran("note")
        time.sleep(before_s)
        kept = tool_context.agent.state
        kept.set("notes", [*kept.get("notes"), text])
        kept.delete("draft")
        tool_context.invocation_state["cart"].append(text)
        time.sleep(after_s)
        return "Noted"

    cart = []
    return ask(task, agent(note, state={"notes": [], "draft": 1}), invocation_state={"cart": cart}), cart


@case
def ending(task):
    @tool
    def finish(agent) -> str:
        """End the run."""
        ran("finish")
        agent.cancel(message="Finished early", after_current_tools=True)
        return "Finished"

    return ask(task, agent(finish))


@case
def by_hand(task):
    asked = agent(tool(get_weather))
    asked.tool.get_weather(city="Paris")
    return ask(task, asked)


@case
def structured(task):
    return agent(tool(get_weather))(task, structured_output_model=Trip).structured_output


@case
def agent_as_tool(task):
    return ask(task, agent(agent(tool(get_weather), name="expert").as_tool(description="Knows the weather.")))


@case
def swarm(task):
    return [node.node_id for node in Swarm([agent(name="first"), agent(name="second")])(task).node_history]


@case
def mcp(task):
    with MCPClient(lambda: stdio_client(StdioServerParameters(command=MCP_SERVER[0], args=MCP_SERVER[1:]))) as client:
        return ask(task, agent(*client.list_tools_sync()))


@case
def asking(task):
    @tool(context=True)
    def book(city: str, tool_context: ToolContext) -> str:
        """Book a trip."""
        tool_context.interrupt("booking", reason=f"Book {city}?")
        ran("book")
        return "Heard"

    return ask(task, agent(book))


@case
def asking_in_a_hook(task):
    asked = agent(tool(get_weather))
    asked.hooks.add_callback(BeforeToolCallEvent, lambda event: event.interrupt("approval", reason="May it?"))
    return ask(task, asked)


main()
