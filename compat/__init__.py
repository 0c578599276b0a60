"""Hold real agents, on pinned versions of their libraries, to what `record`, `replay` and `fork` promise.

`drivers/` has the agents, which know nothing of this package. `cases` lists how each is started, `trial` makes the
checks on one, and `__main__` prints the table. `frameworks/` has closer tests of libraries that are too heavy for CI.
"""
