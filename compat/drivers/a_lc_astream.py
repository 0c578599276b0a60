"""A LangChain agent that streams its messages."""

import asyncio

from common import Q, get_weather
from langchain.agents import create_agent


async def main() -> None:
    async for message, _ in create_agent("openai:gpt-4o", [get_weather]).astream(
        {"messages": Q}, stream_mode="messages"
    ):
        print(message.content, end="")


asyncio.run(main())
