"""AutoGen as it comes, where the tool's result ends the run."""

import asyncio

from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient
from common import Q, get_weather

agent = AssistantAgent("a", OpenAIChatCompletionClient(model="gpt-4o"), tools=[get_weather])
print(asyncio.run(agent.run(task=Q)).messages[-1].content)
