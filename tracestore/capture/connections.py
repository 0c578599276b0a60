"""What becomes of a connection that nothing captures: a gap in a recording, and a refusal in a run with a `Reach`.

`sockets` and `http` see connections and requests, and ask here.
"""

import os
import re
import sys
from typing import NamedTuple

from tracestore.capture import outer_calls, traffic
from tracestore.capture.audit import is_called_from
from tracestore.capture.traffic import RequestHead
from tracestore.events import Effect, Gap
from tracestore.recording import scope, strays
from tracestore.recording.run import Run
from tracestore.recording.scope import Scope
from tracestore.recording.surroundings import LOCALHOST, Reach, canonical_host
from tracestore.values import printable

# The URLs of a supervisor's proxy and MCP server, whose paths are random.
_SERVED_URL = re.compile(r"//127\.0\.0\.1:(\d+)/(?:tracestore-proxy-[0-9a-f]{24}/|[0-9a-f]{24}/mcp)")
_MCP_HTTP, _MCP_SSE = "mcp.client.streamable_http", "mcp.client.sse"

tools_runs: set[Run] = set()
"""The run that this process has joined, if one of its uncaptured tools started the process."""


class Address(NamedTuple):
    """The far end of a connection."""

    host: str
    """A name, a number, or the path of a Unix socket."""
    port: int | None = None
    is_datagram: bool = False
    aliases: tuple[str, ...] = ()
    """What else the host is known as."""

    @classmethod
    def of_url(cls, scheme: str, host: str, port: int | None) -> "Address":
        """Where a URL with these parts leads."""
        return cls(host, port or (443 if scheme in ("https", "wss") else 80))

    def __str__(self) -> str:
        if self.port is None:
            return printable(self.host)
        return printable(f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}")

    @property
    def key(self) -> str:
        return f"{canonical_host(self.host)} {self.port} {self.is_datagram}"


def watching() -> Scope | None:
    """The scope that answers for a connection made here. A replay answers for stray code too, or that would go live."""
    if (here := scope.current()) is not None:
        return here if here.run.capture is not None else None
    return next((Scope(run) for run in strays.candidates() if reach_of(run) is not None), None)


def reach_of(run: Run) -> Reach | None:
    return None if run.surroundings is None else run.surroundings.reach


def bound(run: Run, address: Address) -> None:
    """Note that the run has a socket of its own at this address."""
    run.claim(f"bound {address.key}")
    if run in tools_runs:
        run.claim(f"mock {address.key}")


def is_own(run: Run, address: Address) -> bool:
    """Whether a process of the run bound this address, or the run's supervisor serves it."""
    if any(run.has(f"bound {address._replace(host=host).key}") for host in (address.host, *address.aliases)):
        return True
    if address.port is None:
        return f"{os.sep}pymp-" in address.host  # The folder of multiprocessing's managers and its fork server.
    if canonical_host(address.host) != LOCALHOST:
        return False
    if run.surroundings is not None and run.surroundings.is_cut_off:
        return False  # There `outside.listens_inside` knows.
    return address.port in _supervisors_ports(run)


def _supervisors_ports(run: Run) -> set[int]:
    """The supervisor's ports that this process was told of. A replay that it opens itself has no right to them."""
    if run.surroundings is None or scope.ambient is None or run.surroundings != scope.ambient.run.surroundings:
        return set()
    return {int(port) for text in (*sys.orig_argv, *os.environ.values()) for port in _SERVED_URL.findall(text)}


def may_reach(here: Scope, address: Address) -> bool:
    """Whether the code here may connect to an address, as far as the run's `Reach` goes."""
    if (reach := reach_of(here.run)) is None or outer_calls.may_connect(here):
        return True
    return any(reach.allows(host, address.port) for host in (address.host, *address.aliases))


def admit(here: Scope, address: Address, request: RequestHead | None = None, *, is_preliminary: bool = False) -> bool:
    """Log what there is to say of a connection or a request that is not the run's own, and say if it may be made.

    A preliminary one is a name lookup, or a connection whose requests will be seen. It can be refused, and is no gap.
    """
    if here.is_cleared:
        return True
    run, reach = here.run, reach_of(here.run)
    # An MCP client sends from tasks of its own, so nothing ties a request to the captured call that it carries.
    is_mcp = is_of_mcp()
    if reach is not None and not (outer_calls.may_connect(here) or (is_mcp and reach.tools)):
        is_named = may_reach(here, address)
        if not (is_named and is_preliminary):
            kind = "let_through" if is_named else "refused"
            if run.claim(f"{run.id} {kind} {address.key}"):
                here.log(Effect(kind=kind, target=str(address)))
        if not is_named:
            return False
    if not (is_preliminary or run.is_replay or outer_calls.is_served(here) or traffic.is_routine(request)):
        if not is_mcp:
            _log_gap(here, address, request, traffic.hidden_by(address.host, request))
        elif is_called_from(_MCP_SSE):  # Its calls are captured, but a replay must reach it to open a session.
            _log_gap(here, address, request, [])
    return True


def is_of_mcp() -> bool:
    """Whether the MCP client is sending this request. Its adapters log what that carries."""
    return is_called_from(_MCP_HTTP, _MCP_SSE)


def refusal(address: Address) -> str:
    return f"tracestore refused a connection to {address}, which nothing captures"


def _log_gap(here: Scope, address: Address, request: RequestHead | None, hides: list[str]) -> None:
    """Log a gap once for each address, and again only if a later request may hide more."""
    run = here.run
    flag = f"{run.id} gap {address.key}"
    is_first = run.claim(flag)
    hides_more = bool(hides) and not run.has(f"{flag} {traffic.ANY_CALL}") and run.claim(f"{flag} {hides}")
    if is_first or hides_more:
        # Never the path, since a webhook's is its secret.
        what = "a connection" if request is None else f"a request ({printable(request.method)})"
        here.log(Gap(kind="connection", detail=f"{what} to {address} was not captured", hides=hides))
