"""The summary of a selection: success, pass^k and tools in `figures`, cost in `dollars`, and levels in `oversight`."""
