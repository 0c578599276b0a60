"""Projections of a replayed bundle, from the log alone."""
