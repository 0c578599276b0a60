"""Plumbing that the whole engine shares."""
