"""Each kind of tool in AutoGen."""

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import Swarm
from autogen_agentchat.tools import AgentTool
from autogen_core import AgentId, CancellationToken, SingleThreadedAgentRuntime
from autogen_core.models import UserMessage
from autogen_core.tool_agent import ToolAgent, tool_agent_caller_loop
from autogen_core.tools import BaseStreamTool, BaseTool, FunctionTool, TextResultContent, ToolResult, Workbench
from autogen_ext.models.openai import OpenAIChatCompletionClient
from autogen_ext.tools.langchain import LangChainToolAdapter
from cases import Trip, broken, case, get_tide, get_weather, main, plan, ran, twice_marked
from langchain_core.tools import tool as langchain_tool


def model(**options):
    return OpenAIChatCompletionClient(model="gpt-4o", **options)


async def ask(task, *tools, reflect=True, **options):
    agent = AssistantAgent("a", model(), tools=list(tools) or None, reflect_on_tool_use=reflect, **options)
    return [message.to_text() for message in (await agent.run(task=task)).messages]


@case
def function(task):
    return ask(task, get_weather)


@case
def parallel(task):
    return ask(task, get_weather, get_tide, plan, twice_marked)


@case
def raising(task):
    return ask(task, broken)


@case
def ending(task):
    return ask(task, get_weather, reflect=False)


@case
def tool_class(task):
    class Booking(BaseTool):
        async def run(self, args, cancellation_token):
            ran("book")
            return args

    return ask(task, Booking(Trip, Trip, "book", "Book a trip."))


@case
def streaming(task):
    class Packing(BaseStreamTool):
        async def run(self, args, cancellation_token):
            raise NotImplementedError

        async def run_stream(self, args, cancellation_token):
            from autogen_agentchat.messages import TextMessage

            ran("pack")
            yield TextMessage(source="pack", content="Half way")
            yield args

    return ask(task, Packing(Trip, Trip, "pack", "Pack for a trip."))


@case
def workbench(task):
    class Desk(Workbench):
        async def list_tools(self):
            return [FunctionTool(get_weather, "Get the weather.").schema]

        async def call_tool(self, name, arguments=None, cancellation_token=None, call_id=None):
            ran(name)
            return ToolResult(name=name, result=[TextResultContent(content="Closed")], is_error=True)

        async def start(self): ...
        async def stop(self): ...
        async def reset(self): ...
        async def save_state(self): ...
        async def load_state(self, state): ...

    return ask(task, workbench=Desk())


@case
def from_langchain(task):
    return ask(task, LangChainToolAdapter(langchain_tool(get_weather)))


@case
def agent_as_tool(task):
    expert = AssistantAgent("expert", model(), tools=[get_weather], description="Knows the weather.")
    return ask(task, AgentTool(expert, return_value_as_last_message=True))


@case
async def handoff(task):
    first = AssistantAgent("first", model(), handoffs=["second"])
    team = Swarm([first, AssistantAgent("second", model())], termination_condition=TextMentionTermination("Done"))
    return [message.source for message in (await team.run(task=task)).messages]


@case
async def core(task):
    tool, runtime = FunctionTool(get_weather, "Get the weather."), SingleThreadedAgentRuntime()
    await ToolAgent.register(runtime, "tools", lambda: ToolAgent("Runs tools.", [tool]))
    runtime.start()
    said = await tool_agent_caller_loop(
        runtime,
        AgentId("tools", "default"),
        model(),
        [UserMessage(content=task, source="user")],
        [tool.schema],
        CancellationToken(),
    )
    await runtime.stop()
    return said[-1].content


main()
