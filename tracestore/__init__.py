"""A flight recorder for AI agents: record once, then query, check and diff without calling a model.

Analyses are in `tracestore.engine`, and the event types in `tracestore.events`. The public names are listed in
`__init__.pyi`, and each is imported on first use.
"""

from tracestore.lazy import exports

__getattr__, __dir__ = exports(__name__)
