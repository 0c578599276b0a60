"""What an uncaptured connection or request may hide, judged by as much of it as can be seen."""

import re
from contextvars import ContextVar
from typing import NamedTuple

from tracestore import dialects
from tracestore.capture.audit import is_called_from
from tracestore.dialects import provider_api
from tracestore.dialects.operations import EMBEDDING, TOKEN_COUNT

ANY_CALL = ["tool_calls", "model_calls"]

in_proxy: ContextVar[bool] = ContextVar("tracestore.in_proxy", default=False)
"""Whether the running code is our own proxy, sending on another program's request."""

_TELEMETRY_PATH = re.compile(r".*/v1/(?:traces|traces/ingest)|/v1/(?:metrics|logs)|/api/event_logging/.*")
_TELEMETRY_HOST = re.compile(
    r"(?:.*\.)?(?:smith\.langchain\.com|ingest\.(?:\w+\.)?sentry\.io|i\.posthog\.com|telemetry\.crewai\.com"
    r"|logfire-\w+\.pydantic\.dev|statsig\.anthropic\.com)"
)
# Only the modules that upload. Other parts of these libraries wrap the agent's own calls.
_TELEMETRY_SENDERS = (
    "agents.tracing.processors",
    "crewai.events.listeners.tracing.trace_batch_manager",
    "crewai.telemetry.tracing.grants",
    "langsmith._internal._background_thread",
    "logging.handlers",
    "opentelemetry.exporter",
    "posthog.request",
    "sentry_sdk.transport",
)
_CREDENTIAL_FETCHERS = ("botocore.credentials", "aiobotocore.credentials")


class RequestHead(NamedTuple):
    """As much of an uncaptured HTTP request as is looked at."""

    method: str
    path: str
    """The path without its query."""
    upgrades: bool = False
    """Whether it opens a websocket or the like, which may then carry anything."""

    @property
    def operation(self) -> str | None:
        endpoint = dialects.at_endpoint(self.path, self.method)
        return endpoint.dialect.operation if endpoint else None


def hidden_by(host: str, request: RequestHead | None) -> list[str]:
    if _TELEMETRY_HOST.fullmatch(host) or is_called_from(*_TELEMETRY_SENDERS, *_CREDENTIAL_FETCHERS):
        return []
    if request is None or request.upgrades:
        return ANY_CALL
    if request.method in ("GET", "HEAD") or request.operation == TOKEN_COUNT:
        return []
    if request.method == "POST" and _TELEMETRY_PATH.fullmatch(request.path):
        return []
    return ["usage"] if request.operation == EMBEDDING else ANY_CALL


def is_routine(request: RequestHead | None) -> bool:
    """Whether it is what coding agents ask their provider through our proxy on every run, and can do without."""
    if request is None or not in_proxy.get():
        return False
    lists_models = provider_api.lists_models(request.method, request.path)
    return request.method == "HEAD" or lists_models or request.operation == TOKEN_COUNT
