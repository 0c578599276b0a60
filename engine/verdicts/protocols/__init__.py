"""Protocols: say in what order things may happen, and hold processes and stored runs to that."""
