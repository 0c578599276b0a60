"""A FastAPI app that answers each request with a LangChain agent."""

from common import get_weather
from fastapi import FastAPI
from langchain.agents import create_agent

app, agent = FastAPI(), create_agent("openai:gpt-4o", [get_weather])


@app.get("/ask")
async def ask(q: str) -> str:
    return (await agent.ainvoke({"messages": q}))["messages"][-1].content
