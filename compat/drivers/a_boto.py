"""A loop on Bedrock's Converse, with its tool marked."""

import boto3
from common import SCHEMA, Q, get_weather

import tracestore

get_weather = tracestore.tool(get_weather)
client, messages = boto3.client("bedrock-runtime"), [{"role": "user", "content": [{"text": Q}]}]
tools = {"tools": [{"toolSpec": {"name": "get_weather", "inputSchema": {"json": SCHEMA}}}]}
while True:
    reply = client.converse(modelId="amazon.nova-pro-v1:0", messages=messages, toolConfig=tools)
    messages.append(message := reply["output"]["message"])
    if reply["stopReason"] != "tool_use":
        break
    call = message["content"][0]["toolUse"]
    result = {"toolUseId": call["toolUseId"], "content": [{"text": get_weather(**call["input"])}]}
    messages.append({"role": "user", "content": [{"toolResult": result}]})
print(message["content"][0]["text"])
