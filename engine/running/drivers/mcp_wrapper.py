"""Wrap an MCP server: as a part of the run that started it, as a run of its own, or as a replay."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tracestore.arguments import is_http_url
from tracestore.dialects.neutral import dig
from tracestore.engine.running import modes
from tracestore.engine.running.drivers.replay import replay as replay_run
from tracestore.engine.running.joining.join import join
from tracestore.engine.running.proxies.mcp.mediator import Mediator
from tracestore.engine.running.session import MCP_WRAPPER, Session
from tracestore.errors import InputError, short_id
from tracestore.events import Reading
from tracestore.recording import scope
from tracestore.recording.run import with_sources
from tracestore.recording.scope import Scope
from tracestore.recording.sources import inherited_policies
from tracestore.store import Store


def wrap_mcp(
    open_store: Callable[[], Store],
    command: Sequence[str] = (),
    *,
    url: str | None = None,
    port: int = 0,
    replay: str | None = None,
    name: str | None = None,
    campaign: str | None = None,
    policy: Any = None,
    say: Callable[[str], None] = lambda line: None,
) -> list[str]:
    """Serve until the client leaves, or until interrupted. The store is opened only if the run is the wrapper's own.

    A `command` is served on standard input and output, and a `url` on `port`. `say` is told the URL and the run.
    Returns what is misspelt in `policy`.
    """
    if (command and url) or not (command or url or replay):
        raise InputError("give either the server's command after --, or its --url")
    if url and not is_http_url(url):
        raise InputError(f"{url} is not an HTTP URL")
    name = name or (urlsplit(url).hostname if url else " ".join(Path(word).name for word in command[:3]))

    misspellings: list[str] = []

    def serve(base: Scope, name: str, session: Session | None = None, *, is_live: bool) -> None:
        mediator = Mediator(base, name, session)
        with _until_interrupted():
            if url or port:
                from tracestore.engine.running.proxies.mcp.http import serve_http

                serve_http(mediator, url if is_live else None, port, lambda url: say(f"listening on {url}"))
            else:
                from tracestore.engine.running.proxies.mcp.stdio import serve_stdio

                serve_stdio(mediator, command if is_live else None)
        own: list[Any] = inherited_policies(base.run.sources)
        misspellings.extend(one for authority in own[:1] for one in authority.proofreader.mistakes())

    if replay:
        store = open_store()
        servers = [dig(reading.args, "server") for reading in store.trace(replay).of_type(Reading)]
        if not (servers := list(filter(None, servers))):
            raise InputError(
                f"the run {replay} did not go through `tracestore mcp`, so it cannot stand in for a server"
            )
        with replay_run(store, replay) as run:
            serve(Scope(run), str(name if name in servers else servers[0]), is_live=False)
    elif (session := join()) and scope.ambient:
        session.claim(MCP_WRAPPER)
        here, plan = scope.ambient, session.setup.plan
        if policy is not None:
            from tracestore.engine.running.oversight.authority import Authority
            from tracestore.engine.running.oversight.policy_files import load_policy

            authority = Authority(load_policy(policy), Path(session.setup.store), agent=name, level=None)
            here = with_sources(here, modes.mcp_wrapper(here.run.sources, authority))
        serve(here, str(name), session, is_live=plan is None or plan.runs_tools)
    else:
        with open_store().run(name, campaign=campaign, policy=policy, capture=True) as run:
            run.journal.log.append(b"", sync=True)  # From its first sync on, a writer rotates its segments.
            serve(Scope(run), str(name), is_live=True)
        say(f"recorded run {short_id(run.id)}")
    return misspellings


@contextlib.contextmanager
def _until_interrupted() -> Iterator[None]:
    """End the block quietly on SIGINT or SIGTERM. That is how a server usually ends, and no failure of its run."""
    is_main = threading.current_thread() is threading.main_thread()
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler) if is_main else None
    try:
        with contextlib.suppress(KeyboardInterrupt):
            yield
    finally:
        if is_main:
            signal.signal(signal.SIGTERM, earlier)
