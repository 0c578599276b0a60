"""Each kind of tool in CrewAI."""

import os

from cases import MCP_SERVER, Trip, broken, case, get_tide, get_weather, main, plan, ran, twice_marked
from crewai import LLM, Agent, Crew, Task
from crewai.mcp import MCPServerStdio
from crewai.tools import BaseTool, tool
from crewai.tools.tool_failure import ToolFailure


def agent(*tools, role="Forecaster", in_text=False, **options):
    model = LLM("gpt-4o")
    if in_text:
        object.__setattr__(model, "supports_function_calling", lambda: False)
    return Agent(role=role, goal="Help", backstory="None", llm=model, tools=list(tools), **options)


def ask(task, first, *others):
    return (
        Crew(agents=[first, *others], tasks=[Task(description=task, expected_output="text", agent=first)]).kickoff().raw
    )


class Booking(BaseTool):
    name: str = "Book a Trip"
    description: str = "Book a trip."
    args_schema: type = Trip

    def _run(self, city, days):
        ran("book")
        return ToolFailure(message=f"{city} is full", code="full")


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
def ending(task):
    return ask(task, agent(tool("get_weather", result_as_answer=True)(get_weather)))


@case
def tool_class(task):
    return ask(task, agent(Booking()))


@case
def limited(task):
    weather = tool("get_weather", max_usage_count=1)(get_weather)
    return ask(task, agent(weather)), weather.current_usage_count


@case
def in_text(task):
    return ask(task, agent(tool(get_weather), tool(get_tide), Booking(), in_text=True))


@case
async def without_a_crew(task):
    return (await agent(tool(get_tide)).kickoff_async(task)).raw


@case
def delegation(task):
    return ask(task, agent(allow_delegation=True), agent(tool(get_weather), role="Expert"))


@case
def mcp(task):
    return ask(task, agent(mcps=[MCPServerStdio(command=MCP_SERVER[0], args=MCP_SERVER[1:])]))


@case
def dated(task):
    return ask(task, agent(inject_date=True, date_format=os.environ.get("DATE_FORMAT", "%Y-%m-%d")))


main()
