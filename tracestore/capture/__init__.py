"""Bring the calls of libraries that know nothing of us to the boundary.

`http/` and `websockets` catch model calls in each library, and `frameworks/` catches tools, all by way of `seams`.
A tool's call goes on through `executions`. `chance` makes readings of the clock and of random numbers. What none of
them catches is still seen, through `audit`: `sockets` and `connections` log or refuse other connections, and `effects`
logs programs that are started and files that are written. `native_clients` watches the libraries that connect from C,
and `programs` knows which programs may act unseen.

Hooks are installed once and stay. They change nothing for code that is outside a capturing run.
"""

import sys
from functools import cache, partial
from importlib import import_module
from types import ModuleType

from tracestore.capture import effects
from tracestore.capture.imports import when_imported
from tracestore.capture.seams import unsupported
from tracestore.recording.run import standing_gaps
from tracestore.recording.scope import POOL_MODULES, follow_imported
from tracestore.recording.settings import Capture

# For each module of another library, ours whose `adapt` takes it, or the function after a colon.
# Neither loads until the agent imports the first.
_ADAPTERS = {
    "socket": "sockets",
    "uvloop": "uvloop_sockets",
    "httpx2": "http.httpx",
    "httpx": "http.httpx",
    "aiohttp": "http.aiohttp",
    "urllib3.connectionpool": "http.urllib3",
    "http.client": "http.http_client",
    "dspy._vendor.lm15.transports": "http.lm15",
    "dspy.clients.cache": "frameworks.dspy_cache",
    "botocore.auth": "http.aws_signing",
    "botocore.crt.auth": "http.aws_signing",
    "botocore.client": "sign_ins:adapt_aws_client",
    "botocore.credentials": "sign_ins:adapt_aws",
    "azure.identity": "sign_ins:adapt_azure",
    "azure.identity.aio": "sign_ins:adapt_azure",
    "google.auth": "sign_ins:adapt_google",
    "google.auth.credentials": "sign_ins:adapt_google_credentials",
    "google.auth.external_account": "sign_ins:adapt_google_federation",
    "psycopg2": "native_clients:adapt_psycopg2",
    "psycopg.generators": "native_clients:adapt_psycopg",
    "grpc._channel": "native_clients:adapt_grpc",
    "grpc.aio._channel": "native_clients:adapt_grpc",
    "curl_cffi.requests.session": "native_clients:adapt_curl_cffi",
    "websockets.asyncio.client": "websockets",
    "websockets.sync.client": "websockets",
    "agents": "frameworks.openai_agents",
    "anthropic.lib.tools._beta_functions": "frameworks.anthropic",
    "anthropic.lib.tools._toolsets._base": "frameworks.anthropic_toolsets",
    "autogen_core.tools": "frameworks.autogen",
    "claude_agent_sdk": "frameworks.claude_agent",
    "crewai": "frameworks.crewai",
    "dspy.adapters.types.tool": "frameworks.dspy",
    "dspy.predict.react": "frameworks.dspy:adapt_react",
    "google.adk.runners": "frameworks.google_adk",
    "google.genai._extra_utils": "frameworks.google_genai",
    "langchain_core.tools.base": "frameworks.langchain",
    "langgraph.checkpoint.base": "frameworks.langgraph_checkpoints",
    "langgraph.errors": "frameworks.langgraph_commands",
    "langgraph.types": "frameworks.langgraph",
    "langgraph.store.base": "frameworks.langgraph_store",
    "llama_index.core.agent.workflow": "frameworks.llama_index:adapt_agents",
    "llama_index.core.tools.calling": "frameworks.llama_index:adapt_calling",
    "llama_index.core.tools.types": "frameworks.llama_index",
    "mcp.client.session": "frameworks.mcp",
    "mcp.client.streamable_http": "frameworks.mcp_http",
    "pydantic_ai": "frameworks.pydantic_ai",
    "smolagents.tools": "frameworks.smolagents",
    "strands": "frameworks.strands",
}

# Many programs import these and never use them. Their adapters are not needed until one of these classes is.
_CLIENTS = {
    **dict.fromkeys(("httpx", "httpx2"), ("Client", "AsyncClient", "HTTPTransport", "AsyncHTTPTransport")),
    "aiohttp": ("ClientSession",),
    "urllib3.connectionpool": ("HTTPConnectionPool",),
    "http.client": ("HTTPConnection",),
}


def install(settings: Capture) -> None:
    _hook_once()
    for name in ("clock", "random", "uuid"):
        if getattr(settings, name):
            getattr(import_module("tracestore.capture.chance"), f"hook_{name}")()


def awaited_modules() -> dict[str, tuple[str, ...]]:
    """What `install` must come before, apart from a first socket: each module's import, or else its classes' use."""
    return {name: _CLIENTS.get(name, ()) for name in (*_ADAPTERS, "gevent") if name != "socket"}


@cache
def _hook_once() -> None:
    effects.hook()
    follow_imported()
    for name in ("asyncio", "gevent", *POOL_MODULES):
        when_imported(name, lambda module: follow_imported())
    for name, adapter in _ADAPTERS.items():
        when_imported(name, partial(_adapt, adapter))


def _adapt(adapter: str, module: ModuleType) -> None:
    ours, _, function = adapter.partition(":")
    try:
        getattr(import_module(f"tracestore.capture.{ours}"), function or "adapt")(module)
    except Exception as error:
        gap = unsupported(module.__name__, error)
        if sys.modules.get(module.__name__) is module:  # It stays loaded, so later runs cannot see its calls either.
            standing_gaps.append(gap)
