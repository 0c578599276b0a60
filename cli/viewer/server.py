"""Answer a browser, with pages that can run and load nothing but our own two files."""

import hashlib
from contextlib import AbstractContextManager
from functools import partial
from importlib import import_module
from urllib.parse import parse_qsl, urlsplit

from tracestore import InputError, RunNotFound, TracestoreError, Unknown
from tracestore.cli.viewer.rendering import render, static
from tracestore.cli.viewer.site import Asked, Page, Site
from tracestore.engine.support.http_guard import Pages, RequestGuard
from tracestore.engine.support.http_server import Exchange, ServerOptions, serving
from tracestore.index.refresh import survey
from tracestore.recording.sources import Reply

_PAGES = ("campaigns", "campaign", "runs", "run", "event", "diff", "coverage", "compare", "protocol", "sql")
_FILES = {"viewer.css": "text/css", "viewer.js": "text/javascript"}
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}


def serve(site: Site, port: int = 0) -> AbstractContextManager[str]:
    """Serve in the background, and give the address."""
    return serving(partial(_answer, site), port, ServerOptions(RequestGuard(Pages.OWN)))


def _answer(site: Site, exchange: Exchange) -> None:
    status, kind, text = _reply(site, exchange)
    exchange.send(Reply(status, [("content-type", f"{kind}; charset=utf-8"), *_HEADERS.items()], text.encode()))


def _reply(site: Site, exchange: Exchange) -> tuple[int, str, str]:
    if exchange.method not in ("GET", "HEAD"):
        return 405, "text/plain", "The viewer is read-only."
    target = urlsplit(exchange.path)
    name, asked = target.path.strip("/") or "campaigns", dict(parse_qsl(target.query))
    if name in _FILES:
        return 200, _FILES[name], static(name)
    try:
        version = hashlib.sha256(repr(sorted(survey(site.store.path).items())).encode()).hexdigest()
        if name == "version":
            return 200, "text/plain", version
        status, page = _page(site, name, asked)
        return status, "text/html", render(site, [page], name, asked, version)
    except TracestoreError as error:  # The store itself cannot be read.
        return 500, "text/plain", ascii(str(error))


def _page(site: Site, name: str, asked: Asked) -> tuple[int, Page]:
    if name not in _PAGES:
        return 404, _problem("Not found", "there is no such page")
    try:
        return 200, import_module(f"tracestore.cli.viewer.pages.{name}").page(site, asked)
    except Unknown as reason:
        return 200, _problem("Nothing to show", reason)
    except RunNotFound as error:
        return 404, _problem("Not found", error)
    except InputError as error:
        return 400, _problem("That did not work", error)


def _problem(title: str, cause: object) -> Page:
    return Page("problem", title, "", {"title": title, "cause": str(cause)})
