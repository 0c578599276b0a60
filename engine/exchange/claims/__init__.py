"""Archives as evidence: making one with claims about its runs, and checking one that a stranger made."""
