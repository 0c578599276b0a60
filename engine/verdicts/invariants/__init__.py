"""Rules that a run must keep, and checking stored runs against them."""
