"""Two campaigns side by side: what got worse, and whether that is more than noise."""
