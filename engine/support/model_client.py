"""Ask a model ourselves, through the boundary: for the built-in tool loop, and for a judge."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tracestore import dialects
from tracestore.arguments import is_http_url
from tracestore.dialects import Dialect, Turn, sse
from tracestore.dialects.neutral import Body
from tracestore.engine.support.providers import ANTHROPIC, OPENAI
from tracestore.errors import InputError, ToolError, TracestoreError
from tracestore.recording import scope
from tracestore.recording.model_calls import ModelCrossing, ModelRequest, body_value
from tracestore.recording.sources import Reply

if TYPE_CHECKING:
    import httpx2

_APIS = {
    "openai": ("chat", OPENAI, "/chat/completions"),
    "responses": ("responses", OPENAI, "/responses"),
    "anthropic": ("anthropic", ANTHROPIC, "/v1/messages"),
}
_NAMED = re.compile(rf"({'|'.join(_APIS)}):(.+?)(?:@(\w+://.*))?")
_ATTEMPTS = 3
_WAIT_S_MAX = 30
_ANSWER_S_MAX = 600
_ANTHROPIC_TOKENS_MAX = 4096


class Unreachable(TracestoreError):
    """The model gave no answer, which says nothing about the agent."""


class Rejected(Unreachable):
    """The server would not take this one request, as when it is too long for the model."""


class Model:
    """A model that can be asked, with retries. A subclass says how a request travels."""

    name: str
    model: str
    url: str
    dialect: Dialect
    tokens_read: int | None = None
    """How much of the last request the model read, if its server says."""

    def ask(self, turns: Sequence[Turn], tools: Sequence[Mapping[str, Any]] = ()) -> Turn:
        """Return the model's next turn, logged in the current run. A tool has `name`, `description`, `parameters`."""
        request: Body = {"model": self.model, self.dialect.conversation: []}
        for turn in turns:
            if turn.role == "system":
                request = self.dialect.instructed(request, turn.text)
            else:
                request[self.dialect.conversation] += self.dialect.write(turn)
        if tools:
            request["tools"] = [self.dialect.offer(**tool) for tool in tools]
        if self.dialect.name == "anthropic":
            request["max_tokens"] = _ANTHROPIC_TOKENS_MAX
        for attempt in range(1, _ATTEMPTS + 1):
            reply = self._attempt(request, attempt)
            if attempt == _ATTEMPTS or (reply.status != 429 and reply.status < 500):
                break
            time.sleep(_wait_s(reply, attempt))
        body = body_value(reply.content)
        if reply.status != 200 or dialects.error_text(body) or not isinstance(body, dict):
            said = dialects.error_text(body) or reply.content[:200].decode(errors="replace")
            failure = Rejected if reply.status in (400, 413, 422) else Unreachable
            raise failure(f"{self.url} answered HTTP {reply.status}: {said}")
        self.tokens_read = self.dialect.usage(body).input_tokens
        return self.dialect.reply(body)

    def _attempt(self, request: Body, attempt: int) -> Reply:
        here = scope.current()
        assert here is not None
        made = ModelRequest(dialects.endpoint_of(self.dialect.name, self.url), request, None)
        crossing = ModelCrossing(here, made, lambda changed: self.send(changed or request), self.url, attempt)
        try:
            return crossing.call()
        except ToolError as error:  # A fault that cuts the connection.
            return Reply(503, [("retry-after-ms", "1")], str(error).encode())

    def send(self, request: Body) -> Reply:
        raise NotImplementedError


def is_endpoint(text: str) -> bool:
    return text.partition(":")[0] in _APIS


class Endpoint(Model):
    """A provider's model, reached over HTTP."""

    def __init__(self, text: str) -> None:
        """`text` is `PROVIDER:MODEL` or `PROVIDER:MODEL@BASE_URL`. The key and the default URL are as the SDK's."""
        if not (named := _NAMED.fullmatch(text)):
            raise InputError(f"{text!r} is not openai:MODEL, responses:MODEL or anthropic:MODEL, with or without @URL")
        provider, self.model, base = named.groups()
        dialect, self._provider, path = _APIS[provider]
        self.name, self.dialect = f"{provider}:{self.model}", dialects.named(dialect)
        self.url = (base or os.environ.get(self._provider.url_variable) or self._provider.url).rstrip("/") + path
        if not is_http_url(self.url) or urlsplit(self.url).password:
            raise InputError(f"the base URL of {self.name} must be an HTTP URL, with no password in it")

    @cached_property
    def _client(self) -> "httpx2.Client":
        import httpx2

        key = os.environ.get(self._provider.key_variable, "").strip()
        headers = {"content-type": "application/json"}
        if self._provider is ANTHROPIC:
            headers |= {"x-api-key": key, "anthropic-version": "2023-06-01"}
        elif key:
            headers["authorization"] = f"Bearer {key}"
        return httpx2.Client(headers=headers, timeout=httpx2.Timeout(_ANSWER_S_MAX, connect=10))

    def send(self, request: Body) -> Reply:
        import httpx2

        from tracestore.capture.seams import uncaptured

        try:
            response = uncaptured(partial(self._client.post, self.url, content=sse.write_json(request)))
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise Unreachable(f"{self.url} cannot be reached: {error or type(error).__name__}") from None
        return Reply(response.status_code, response.headers.multi_items(), response.content)


def _wait_s(reply: Reply, attempt: int) -> float:
    headers = {name.lower(): value for name, value in reply.headers if value.isdecimal()}
    if "retry-after-ms" in headers:
        return min(int(headers["retry-after-ms"]) / 1000, _WAIT_S_MAX)
    return min(float(headers.get("retry-after", attempt / 2)), _WAIT_S_MAX)
