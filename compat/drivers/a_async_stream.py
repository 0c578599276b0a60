"""One streamed reply from AsyncOpenAI, which drains the stream with a second iteration."""

import asyncio

import openai


async def main() -> None:
    messages = [{"role": "user", "content": "hi"}]
    async for chunk in await openai.AsyncOpenAI().chat.completions.create(
        model="gpt-4o", messages=messages, stream=True
    ):
        print(chunk.choices[0].delta.content or "", end="")


asyncio.run(main())
