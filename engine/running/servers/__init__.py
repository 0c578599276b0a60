"""A run for each request to an ASGI or WSGI app, and the replay of one.

`seams` puts `asgi` or `wsgi` around the app of a known server. Those two turn a request into a `served.Served`, which
they get from a `sites.Site`: a child run that is held back until its first call. `messages` says how a request and its
response are logged, and `callers` tells an agent's own server from one that the outside calls. `workers` keeps one
request's jobs out of another's run. In a replay, `player` hands the recorded requests to the app.
"""

from types import ModuleType

from tracestore.capture.imports import when_imported

SERVER_MODULES = (
    "gunicorn.workers.base",
    "gunicorn.workers.gasgi",
    "hypercorn.app_wrappers",
    "uvicorn.server",
    "waitress.server",
    "werkzeug.serving",
    "wsgiref.simple_server",
)


def serve_requests_as_runs() -> None:
    """From now on, a server that this process starts has its app wrapped. Nothing more loads until one is imported."""
    for name in SERVER_MODULES:
        when_imported(name, _adapt)


def _adapt(module: ModuleType) -> None:
    from tracestore.engine.running.servers.seams import adapt

    adapt(module)
