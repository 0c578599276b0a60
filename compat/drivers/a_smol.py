"""smolagents' CodeAgent."""

from common import Q, get_weather
from smolagents import CodeAgent, OpenAIServerModel, tool

print(CodeAgent(tools=[tool(get_weather)], model=OpenAIServerModel("gpt-4o"), verbosity_level=0).run(Q))
