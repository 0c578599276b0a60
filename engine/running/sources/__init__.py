"""The sources that make a scenario's world."""
