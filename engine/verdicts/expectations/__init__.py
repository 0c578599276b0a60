"""Scored scenarios: what is expected of a run, and whether it did that. Nothing here knows what runs an agent."""
