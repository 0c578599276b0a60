"""Draft scored scenarios from stored runs.

`drafts` groups the runs by scenario. For each, `world` says what the agent is given and `expected` what it must do.
"""
