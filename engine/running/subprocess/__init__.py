"""Record, replay and fork a program that knows nothing of us."""
