"""LangGraph with a tool that interrupts to ask a person, and is then resumed."""

from common import Q, mark
from langchain.agents import create_agent
from langchain.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt


@tool
def get_weather(city: str) -> str:
    """Weather"""
    interrupt("ok?")
    mark()
    return f"Sunny in {city}"


agent = create_agent("openai:gpt-4o", [get_weather], checkpointer=InMemorySaver())
config = {"configurable": {"thread_id": "1"}}
print(agent.invoke({"messages": Q}, config)["__interrupt__"][0].value)
print(agent.invoke(Command(resume="yes"), config)["messages"][-1].content)
