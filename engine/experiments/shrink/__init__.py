"""Find the smallest scenario that fails for the same reason."""
