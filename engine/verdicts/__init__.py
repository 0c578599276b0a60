"""What a run is held to, and whether it passed."""
