"""Runs and query results, written for other tools."""
