"""A URL at which a dialect is spoken, and what goes with it: the fields in its path, its framing and its errors.

One dialect may have several. Anthropic's bodies go to its own API, to Vertex and to Bedrock.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from tracestore.dialects.framing import Framing
from tracestore.dialects.neutral import Body, Dialect, Usage
from tracestore.dialects.sse import SSE

Failure = tuple[Body, dict[str, str]]
"""The body of an HTTP error, and the headers that go with it."""

_HTTP_ERROR_MIN = 400


def plain_error(status: int, message: str) -> Failure:
    """An error in a shape that most SDKs read."""
    return {"type": "error", "error": {"type": "api_error", "message": message}}, {}


@lru_cache(1024)
def _search(pattern: str, path: str) -> re.Match[str] | None:
    return re.search(f"(?:{pattern})/*$", path)


class Endpoint(NamedTuple):
    """Where requests in a dialect go. What the path says is logged and matched as fields of the request."""

    dialect: Dialect
    path: str
    """A regular expression for the end of the path. It may have these groups:

    `model`, in place of the body's field. `stream`, in place of the body's `"stream": true`. And `deployment`, which
    picks the model whatever the body says, and is a field of its own only where the body names another.
    """
    accepts: Callable[[Body], bool] | None = None
    """Whether a body is a request in this dialect. By default, whether it holds a conversation."""
    framings: tuple[Framing, ...] = (SSE,)
    """The first is for a stream whose media type names none of them."""
    error: Callable[[int, str], Failure] = plain_error
    """Takes a status and a message, and gives the error for which the SDK raises its usual exception."""
    reported_usage: Callable[[Mapping[str, str], Any], Usage] | None = None
    """Takes a reply's headers and body, and gives the tokens that the host has counted beside the model."""
    method: str = "POST"
    streams_by_default: bool = False
    revision: int = 1
    """The first `Capture.revision` whose recordings hold its calls as model calls."""

    def is_at(self, path: str) -> bool:
        return _search(self.path, path) is not None

    def is_request(self, body: Body) -> bool:
        return self.accepts(body) if self.accepts else isinstance(body.get(self.dialect.conversation), list)

    def in_path(self, path: str, model: Any) -> Body:
        """The fields that a path adds to a body whose own `model` is this."""
        if not (found := _search(self.path, path)) or not found.lastgroup:
            return {}
        said = found.groupdict()
        fields: Body = {"model": unquote(said["model"])} if said.get("model") else {}
        if (deployment := unquote(said.get("deployment") or "")) and deployment != model:
            fields["deployment" if model else "model"] = deployment
        return fields | {"stream": True} if said.get("stream") else fields

    def addressed(self, path: str, request: Body) -> tuple[str, Body]:
        """The percent-encoded path and the body to send, for a request that holds the fields of `in_path`."""
        if not (found := _search(self.path, path)):
            return path, request
        said = found.groupdict()
        for group in filter(said.get, ("model", "deployment")):
            name = request.get(group) or request.get("model")
            if name and name != unquote(said[group]):
                path = f"{path[: found.start(group)]}{quote(str(name), safe='@')}{path[found.end(group) :]}"
        return path, {field: value for field, value in request.items() if field not in said}

    def asks_to_stream(self, request: Body) -> bool:
        return request.get("stream") is True or (self.streams_by_default and request.get("stream") is None)

    def framing(self, content_type: str) -> Framing:
        return next((one for one in self.framings if one.media_type in content_type), self.framings[0])

    def is_stream(self, request: Body, status: int, content_type: str) -> bool:
        """Whether a reply is to be handed on as it arrives."""
        is_expected = self.asks_to_stream(request) and status < _HTTP_ERROR_MIN
        is_labelled = self.framing(content_type).media_type in content_type
        if re.search(r"[/+]json", content_type):  # It is also the type of a whole reply, and of an error.
            return is_expected and (is_labelled or self.streams_by_default)
        return is_labelled or is_expected  # Some gateways label a stream as plain text.

    def usage(self, headers: Mapping[str, str], body: Any) -> Usage:
        usage = self.dialect.usage(body)
        if self.reported_usage is None:
            return usage
        counts = zip(usage, self.reported_usage(headers, body), strict=True)
        return Usage(*(reported if own is None else own for own, reported in counts))
