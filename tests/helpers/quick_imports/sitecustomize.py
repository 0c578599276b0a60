"""Spare a child process the work that takes up much of a short life."""

import atexit
import gc
import sys

# Searching a framework's modules for garbage.
gc.set_threshold(200_000)
atexit.register(gc.freeze)

# deepdiff imports these wherever they are installed, which triples the time of `tracestore diff`.
if sys.argv[0].endswith("/tracestore"):
    sys.modules.update(pandas=None, polars=None)
