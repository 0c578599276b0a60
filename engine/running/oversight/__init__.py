"""Policies that decide on calls, and the people that they ask. An agent's process loads this, so it stays light."""
