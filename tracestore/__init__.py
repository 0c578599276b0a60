"""A flight recorder for AI agents: record once, then query, check and diff without calling a model.

Analyses are in `tracestore.engine`, and the event types in `tracestore.events`. The public names are listed in
`__init__.pyi`, and each is imported on first use.
"""

from tracestore.lazy import exports
from tracestore.recording import hooks as _hooks

__getattr__, __dir__ = exports(__name__)


# Recording may not import the layers above it, so it is joined to them here. Each loads only when it is needed.


def _join():
    from tracestore.engine.running.joining.join import join

    join()


def _install_capture(settings):
    from tracestore.capture import install

    install(settings)


def _govern(*arguments):
    from tracestore.engine.running.oversight.authority import govern

    return govern(*arguments)


_hooks.join, _hooks.install_capture, _hooks.govern = _join, _install_capture, _govern
