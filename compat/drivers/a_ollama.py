"""A loop on Ollama's own client, with its tool unmarked."""

import ollama
from common import Q, get_weather

messages = [{"role": "user", "content": Q}]
while (message := ollama.chat("llama3", messages, tools=[get_weather]).message).tool_calls:
    messages.append(message)
    messages += [{"role": "tool", "content": get_weather(**call.function.arguments)} for call in message.tool_calls]
print(message.content)
