"""How each driver is started, and what the scripted model says to it."""

from typing import Any, NamedTuple

Step = dict[str, Any]

_WEATHER: list[Step] = [{"calls": [("get_weather", {"city": "Paris"})]}, {"text": "It is sunny."}]
_GRAPH: list[Step] = [
    {"calls": [("search", {"query": "Paris"})]},
    {"calls": [("set_city", {"city": "Paris"})]},
    {"calls": [("Answer", {"text": "It is sunny."})]},
]
_CODE: list[Step] = [
    {"text": "<code>print(get_weather('Paris'))</code>"},
    {"text": "<code>final_answer('sunny')</code>"},
]
_SHELL: list[Step] = [{"calls": [("Bash", {"command": 'echo ran >> "$MARK"'})]}, {"text": "Done."}]
# DSPy numbers its turns in the request.
_REACT: list[Step] = [
    {"if": "Turn 2 of", "calls": [("submit", {"answer": "It is sunny."})]},
    {"calls": [("get_weather", {"city": "Paris"})]},
]


class Case(NamedTuple):
    name: str
    command: str
    """What follows `python`."""
    environment: str = "frameworks"
    script: list[Step] = _WEATHER
    tool: str | None = "get_weather"
    """The tool that has a side effect."""
    prompt: tuple[str, str] = ("Weather in Paris?", "Weather in Rome?")
    """A text in the drivers' source that reaches the model, and another."""
    requests: tuple[str, ...] = ()
    """For a server, the URLs to ask for at once."""

    @property
    def marks_tools(self) -> bool:
        """Whether the driver imports tracestore."""
        return self.command.startswith(("a_requests", "a_boto", "a_litellm"))


CASES = [
    Case("OpenAI SDK, tool unmarked", "a_openai.py"),
    Case("AsyncOpenAI, streamed", "a_async_stream.py", tool=None, prompt=('"hi"', '"ho"')),
    Case("requests", "a_requests.py"),
    Case("boto3 Converse", "a_boto.py"),
    Case("Ollama, tool unmarked", "a_ollama.py"),
    Case("google-genai", "a_genai.py"),
    Case("LiteLLM, sync", "a_litellm.py sync openai/gpt-4o", "litellm"),
    Case("LiteLLM, async, on Anthropic", "a_litellm.py async anthropic/claude-sonnet-4-5", "litellm"),
    Case("LiteLLM, both, on Bedrock", "a_litellm.py mixed bedrock/amazon.nova-pro-v1:0", "litellm"),
    Case("LangChain, streamed", "a_lc_astream.py"),
    Case("LangChain on Gemini", "a_lc_gemini_bedrock.py google_genai:gemini-2.5-flash"),
    Case("LangChain on Bedrock", "a_lc_gemini_bedrock.py bedrock_converse:amazon.nova-pro-v1:0"),
    Case("LangGraph, with an interrupt", "a_hitl.py"),
    Case("LangGraph, with embeddings and SQLite", "a_langgraph.py rag sqlite", script=_GRAPH, tool="set_city"),
    Case("AutoGen", "a_autogen_default.py"),
    Case("AutoGen, reflecting", "a_autogen.py"),
    Case("CrewAI", "a_crewai.py", "crewai"),
    Case("DSPy", "a_dspy.py", "litellm", script=_REACT),
    Case("Google ADK", "a_adk.py"),
    Case("LlamaIndex", "a_llamaindex.py", "litellm"),
    Case("smolagents", "a_smol.py", script=_CODE),
    Case("Strands", "a_strands.py"),
    Case("Claude Code", "claude_code.py", script=_SHELL, tool="Bash", prompt=("fix add", "fix sum")),
    Case(
        "FastAPI under uvicorn",
        "-m uvicorn a_server:app --port {port}",
        prompt=("Get the weather in a city.", "Tell the weather."),
        requests=("/ask?q=first", "/ask?q=second", "/ask?q=third"),
    ),
]
