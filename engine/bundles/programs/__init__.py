"""Programs under test: their definitions, and their builds."""
