"""What a set of runs shows, from the log alone."""
