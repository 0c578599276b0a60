"""Processes as text: CSP, patterns in words, Aldebaran files and drawings."""
