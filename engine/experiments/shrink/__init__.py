"""Find the smallest scenario that fails for the same reason.

`passes` propose simpler scenarios, `shrinker` accepts those that keep the failure, and `candidates` runs them as an
experiment that spares live calls.
"""
