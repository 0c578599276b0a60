"""Output for terminals, JSON and CSV. Recorded text stays text in all of them."""
