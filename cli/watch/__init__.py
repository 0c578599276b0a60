"""The live view of runs in a terminal."""
