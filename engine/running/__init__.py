"""Run an agent: to record it, replay it or fork it."""
