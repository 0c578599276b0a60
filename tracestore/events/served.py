"""Events for the HTTP request that a run answers."""

from collections.abc import Sequence
from typing import Any

from tracestore.events.vocabulary import Event


class Request(Event, frozen=True, kw_only=True, tag="request"):
    """A request to the agent's app, without its credentials. A later one has more of the body, and replaces it."""

    method: str
    path: str
    """This and `query` are percent-encoded."""
    query: str = ""
    headers: Sequence[tuple[str, str]] = ()
    body: Any = None
    """What the app has read of it: text, or else bytes."""
    truncated: bool = False
    scheme: str = "http"
    root_path: str = ""
    host: str | None = None
    """This and `port` are the server's."""
    port: int | None = None
    client: str | None = None
    is_own: bool = False
    """The recorded command sent it, and so sends it again in a replay."""

    @property
    def line(self) -> str:
        return f"{self.method} {self.path}?{self.query}" if self.query else f"{self.method} {self.path}"


class Response(Event, frozen=True, kw_only=True, tag="response"):
    """The app's response. Its body is the run's output."""

    status: int
    headers: Sequence[tuple[str, str]] = ()
    size: int = 0
    """How many bytes of the body were sent."""
    unfinished: bool = False
    """The client left, or the app failed, before the body's end."""
