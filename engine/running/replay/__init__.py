"""Replay and fork: sources that answer from a recorded run, and the verdict on what came of it."""
