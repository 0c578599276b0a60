"""Strands, which streams from Bedrock in a thread."""

from common import Q, get_weather
from strands import Agent, tool

Agent(model="amazon.nova-pro-v1:0", tools=[tool(get_weather)])(Q)
