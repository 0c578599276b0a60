"""Why runs failed, from the evidence in their events."""
