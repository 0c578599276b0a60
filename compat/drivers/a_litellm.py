"""A loop on LiteLLM, with its tool marked. Its arguments are `sync`, `async` or `mixed`, and a model."""

import asyncio
import json
import sys

import litellm
from common import TOOLS, Q, get_weather

import tracestore

get_weather = tracestore.tool(get_weather)


async def main(mode: str, model: str) -> None:
    messages = [{"role": "user", "content": Q}]
    while True:
        request = {"model": model, "messages": messages, "tools": TOOLS}
        is_sync = mode == "sync" or (mode == "mixed" and len(messages) == 1)
        message = (
            (litellm.completion(**request) if is_sync else await litellm.acompletion(**request)).choices[0].message
        )
        messages.append(message.model_dump())
        if not message.tool_calls:
            break
        for call in message.tool_calls:
            result = get_weather(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    print(message.content)


asyncio.run(main(*sys.argv[1:]))
