"""Analyses, which are pure functions of traces, and the drivers that record, replay and fork agents.

The public names are listed in `__init__.pyi`, and each is imported on first use.
"""

from tracestore.lazy import exports

__getattr__, __dir__ = exports(__name__)
