"""Sanitiser reports as signatures."""
