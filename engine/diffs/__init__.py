"""Where two runs part, and how they differ after that."""
