"""Where the proxy leads, and which variables may be pointed at it.

A variable that the user has set is always safe to point. One that is not set may hide a default of the program's own,
so it is pointed only if nothing suggests one, and the provider is then sent no key but one of its own.
"""

import contextlib
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from tracestore.engine.running.joining.proxy_variables import Redirection
from tracestore.engine.support.coding_agents import PROFILES, started_by
from tracestore.engine.support.coding_agents.profile import Launch
from tracestore.engine.support.providers import (
    AWS_SDK_VARIABLE,
    BEDROCK_VARIABLES,
    OLLAMA_VARIABLE,
    PROVIDERS,
    URL_VARIABLES,
    base_url,
)

_SCRIPT_BYTES_MAX = 256 * 1024
_TEMPLATES = (".example", ".sample", ".template", ".dist")
_OLLAMA_SERVER = "ollama serve"
_OF_NOTE = re.compile(f"_BASE|{_OLLAMA_SERVER}")


class Upstream(NamedTuple):
    """A base URL that the proxy leads to."""

    name: str
    url: str
    key_shape: str | None = None
    """If we only suppose that the program meant this host, what a key must look like to be sent there."""


class Routes:
    """Where the proxy leads. This is fixed before the command starts, so a sandbox cannot add another host."""

    def __init__(self, origin: str, prefix: str) -> None:
        self._origin, self._prefix = origin, prefix
        self._upstreams: dict[str, Upstream] = {}

    def add(self, upstream: Upstream) -> str:
        """Lead to `upstream`, and give the URL that stands for it."""
        path = self._prefix + upstream.name
        self._upstreams[path] = upstream._replace(url=upstream.url.rstrip("/"))
        return self._origin + path

    def to(self, url: str) -> str | None:
        """Lead to a URL from a program's settings. Its host and path stay visible, since programs look for them."""
        if not _is_http(url):
            return None
        parts = urlsplit(url)
        return self.add(Upstream(f"{parts.scheme}/{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}", url))

    def by_upstream(self) -> dict[str, str]:
        """The URL at the proxy for each base URL that is known to be meant."""
        known = self._upstreams.items()
        return {upstream.url: self._origin + path for path, upstream in known if upstream.key_shape is None}

    def find(self, target: str) -> tuple[Upstream, str] | None:
        """The upstream that a request's target belongs to, and the rest of the target."""
        for path in sorted(self._upstreams, key=len, reverse=True):
            if target == path or target.startswith((f"{path}/", f"{path}?")):
                return self._upstreams[path], target.removeprefix(path)
        return None


def forced_variables(routes: Routes, environment: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    """The new values of the variables that the user has asked to have proxied."""
    urls = {name: base_url(name, environment) for name in names}
    return {name: routes.add(Upstream(name, url)) for name, url in urls.items() if url}


def automatic_changes(
    routes: Routes, launch: Launch, argv: Sequence[str], forced: Sequence[str], *, may_go_live: bool
) -> Iterator[Redirection]:
    """How the other base URL variables are pointed at the proxy."""
    environment, started = launch.environment, started_by(argv)
    own_lines = list(_own_lines(launch, argv))
    for name in URL_VARIABLES:
        if name in forced:
            continue
        if own := environment.get(name):
            url = base_url(name, environment) or own
            if _is_http(url) and _can_be_served(name, url, environment, own_lines, may_go_live=may_go_live):
                yield Redirection({name: own}, {name: routes.add(Upstream(name, url))})
            continue
        if (provider := PROVIDERS.get(name)) is None or _has_own_default(name, environment, own_lines):
            continue
        is_sure = not may_go_live or (started is not None and started[0].variable == name)
        key = environment.get(provider.key_variable)
        more = next((profile.as_if_unset(launch) for profile in PROFILES if profile.variable == name), {})
        if more is not None and (is_sure or not key or re.search(provider.key_shape, key)):
            values = {name: routes.add(Upstream(name, provider.url, None if is_sure else provider.key_shape)), **more}
            yield Redirection({each: environment.get(each) for each in values}, values)


def bypassing(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that keep requests to our proxy away from the user's own."""
    lower, upper = environment.get("no_proxy"), environment.get("NO_PROXY")
    # Programs differ in which of the two they prefer. A star means every host only if it stands alone.
    lists = {"no_proxy": lower or upper or "", "NO_PROXY": upper or lower or ""}
    return {name: hosts if hosts.strip() == "*" else f"{hosts},127.0.0.1".lstrip(",") for name, hosts in lists.items()}


def _can_be_served(
    name: str, url: str, environment: Mapping[str, str], own_lines: list[str], *, may_go_live: bool
) -> bool:
    """Whether the programs that read this variable would work as before through the proxy."""
    if name == OLLAMA_VARIABLE:  # It also tells Ollama's server where to listen.
        return urlsplit(url).hostname not in ("0.0.0.0", "::") and _OLLAMA_SERVER not in " ".join(own_lines)
    if name not in BEDROCK_VARIABLES:
        return True
    # A signature covers the URL, so the proxy must sign again. And AWS's SDK for Node speaks HTTP/2 to a real host.
    has_key = environment.get("AWS_SECRET_ACCESS_KEY") or environment.get("AWS_BEARER_TOKEN_BEDROCK")
    return bool(has_key or not may_go_live) and (name != AWS_SDK_VARIABLE or url.startswith("http://"))


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname) and not parts.query


def _has_own_default(name: str, environment: Mapping[str, str], own_lines: list[str]) -> bool:
    # Clients that know both of OpenAI's variables prefer the newer one.
    names = (name, "OPENAI_API_BASE") if name == "OPENAI_BASE_URL" else (name,)
    usual = PROVIDERS[name].url
    return any(environment.get(each) or any(each in line and usual not in line for line in own_lines) for each in names)


def _own_lines(launch: Launch, argv: Sequence[str]) -> Iterator[str]:
    """The lines that may set a base URL: of the command, its scripts, `.env` files and known programs' settings."""
    named = [launch.cwd / word.rpartition("=")[2] for word in argv]
    named += [Path(found) for found in [shutil.which(argv[0], path=launch.environment.get("PATH"))] if found]
    scripts = [path for path in named if _is_small_file(path)]
    folders = {launch.cwd, *launch.cwd.parents, *(folder for path in scripts for folder in path.parents)}
    dotenvs = [folder / ".env" for folder in folders]
    with contextlib.suppress(OSError):
        dotenvs += [path for path in launch.cwd.glob(".env.*") if path.suffix not in _TEMPLATES]
    settings = [path for profile in PROFILES for path in profile.settings(launch)]
    yield from argv
    for path in [*scripts, *filter(_is_small_file, [*dotenvs, *settings])]:
        with contextlib.suppress(OSError):
            lines = path.read_text(errors="replace").splitlines()
            yield from (line for line in lines if _OF_NOTE.search(line) and not line.lstrip().startswith(("#", "//")))


def _is_small_file(path: Path) -> bool:
    try:
        return path.is_file() and path.stat().st_size <= _SCRIPT_BYTES_MAX
    except (OSError, ValueError):  # Any word of a command may come here.
        return False
