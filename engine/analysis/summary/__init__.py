"""Which runs succeeded, and the figures of a set of runs."""
