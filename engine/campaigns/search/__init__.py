"""Aim scenarios at coverage holes, by rehearsing them on what earlier runs show of the agent."""
