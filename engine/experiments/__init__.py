"""Run a recorded run again with changes, to learn what mattered."""
