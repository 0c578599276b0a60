"""The requests to a provider that ask no model: which they are, and which of them change nothing."""

import os
import re
from collections.abc import Callable
from typing import Any

from tracestore.dialects.framing import data_of
from tracestore.dialects.neutral import Body, dig
from tracestore.dialects.responses_stream import STREAMING

NAME = "provider_api"
"""What they are logged as: a reading if they change nothing, and else a call of a tool with this name."""

# The SDKs' requests are known by their headers, whatever their base URL.
_SDK = re.compile(r"(?:Async)?(?:Azure)?OpenAI/|(?:Async)?Anthropic\w*/|Agents/|.*google-genai-sdk/|ollama-")
_SIGNED_FOR_AWS = "/bedrock/aws4_request"
HOSTS = re.compile(
    r"api\.(?:openai|anthropic)\.com|(?:generativelanguage|[\w-]*aiplatform)\.googleapis\.com"
    r"|bedrock-runtime\.[\w-]+\.amazonaws\.com|[\w-]+\.openai\.azure\.com"
)
_BASE_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
_VERSIONED = re.compile(r"/v\d+(?:[a-z]+\d*)?/")

# Telemetry varies from run to run, and credentials are never logged. The rest start work in which the provider asks
# models and calls tools, which one request and its reply would not show.
_LEFT_OUT = re.compile(r"/(?:traces|event_logging|oauth|token|organizations?|realtime|client_secrets)(?:/|$)")
_STARTS_WORK = re.compile(
    r"/(?:runs|interactions|sessions|flows|agents|reasoningEngines)(?:/|$)|:(?:async)?[bB]atch[A-Z]\w+$"
    r"|/(?:batches|batchPredictionJobs|retrieveAndGenerate\w*|async-invoke|invoke-with-bidirectional-stream)/?$"
)
_MODELS = re.compile(r"/models(?:/[^/]*)?$")
_SEARCH = r"(?:vector_stores|knowledgebases)/[^/]+/(?:search|retrieve)"
_ASKING_POST = re.compile(rf"/(?:{_SEARCH}|api/show|(?:de)?tokenize)/?$")
_DELIBERATE = re.compile(rf"/(?:{_SEARCH}|cancel)/?$")

_OF_RESPONSE = re.compile(r"/responses/(?P<id>[^/]+)(?:/cancel)?/?$")
_UNDER_WAY = ("queued", "in_progress")


def is_for_provider(method: str, url: str, header: Callable[[str], str]) -> bool:
    """Whether a request is one of them, if it is no model call. `url` has no query."""
    origin, _, path = url.partition("://")[2].partition("/")
    if _LEFT_OUT.search(path := f"/{path}") or (method != "GET" and _STARTS_WORK.search(path)):
        return False
    if _SDK.match(header("user-agent")) or header("anthropic-version") or _SIGNED_FOR_AWS in header("authorization"):
        return True
    bases = (base.rstrip("/") + "/" for name in _BASE_VARIABLES if (base := os.environ.get(name)))
    return bool(_VERSIONED.search(path) and (HOSTS.fullmatch(origin) or url.startswith(tuple(bases))))


def changes_nothing(method: str, path: str) -> bool:
    return method in ("GET", "HEAD") or (method == "POST" and bool(_ASKING_POST.search(path)))


def is_deliberate(args: Any) -> bool:
    """Whether a lookup with these logged arguments is a step of the agent's own, and no poll or list that may vary."""
    return dig(args, "method") == "POST" and bool(_DELIBERATE.search(str(dig(args, "url"))))


def lists_models(method: str, path: str) -> bool:
    return method == "GET" and bool(_MODELS.search(path))


def followed_up(method: str, path: str) -> str | None:
    """The id of the response that a request polls, resumes or cancels."""
    found = _OF_RESPONSE.search(path) if method == ("POST" if path.endswith("/cancel") else "GET") else None
    return found["id"] if found else None


def is_under_way(body: Any) -> bool:
    """Whether a body is of something that the provider has yet to finish, such as a response in the background."""
    return dig(body, "status") in _UNDER_WAY


def final_response(result: Any) -> Body | None:
    """The finished response in the logged result of a request, if it holds one."""
    events = dig(result, "events")
    body = STREAMING.assemble(data_of(events)) if isinstance(events, list) else dig(result, "body")
    return body if dig(body, "object") == "response" and dig(body, "status") and not is_under_way(body) else None


def started_in_background(request: Body, said: Any) -> Any:
    """The id of a response that goes on without its request. `said` is the reply, or an event of its stream."""
    return dig(dig(said, "response") or said, "id") if request.get("background") is True else None


def is_charged(body: Any) -> bool:
    """Whether a reply reports the use of a model, as that of a transcription does."""
    return bool(dig(body, "usage") or dig(body, "usageMetadata")) and dig(body, "object") != "response"


def in_foreground(request: Body) -> Body:
    """The request, asking for its answer in its own reply."""
    return request | {"background": False} if request.get("background") is True else request
