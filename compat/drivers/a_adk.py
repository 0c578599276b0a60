"""Google ADK."""

import asyncio

from common import Q, get_weather
from google.adk.agents import Agent
from google.adk.runners import InMemoryRunner

agent = Agent(name="a", model="gemini-2.5-flash", instruction="Help.", tools=[get_weather])
asyncio.run(InMemoryRunner(agent=agent).run_debug(Q))
