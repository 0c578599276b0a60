"""A loop on `requests`, with its tool marked."""

import json
import os

import requests
from common import TOOLS, Q, get_weather

import tracestore

get_weather = tracestore.tool(get_weather)
url, messages = f"{os.environ['OPENAI_BASE_URL']}/chat/completions", [{"role": "user", "content": Q}]
while True:
    reply = requests.post(url, json={"model": "gpt-4o", "messages": messages, "tools": TOOLS}).json()
    messages.append(message := reply["choices"][0]["message"])
    if not message.get("tool_calls"):
        break
    for call in message["tool_calls"]:
        try:
            result = get_weather(**json.loads(call["function"]["arguments"]))
        except Exception as error:
            result = str(error)
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
print(message["content"])
