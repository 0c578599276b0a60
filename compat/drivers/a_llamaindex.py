"""LlamaIndex."""

import asyncio
import os

from common import Q, get_weather
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI


async def main() -> None:
    model = OpenAI(model="gpt-4o", api_base=os.environ["OPENAI_BASE_URL"])
    print(await FunctionAgent(tools=[get_weather], llm=model).run(Q))


asyncio.run(main())
