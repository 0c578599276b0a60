"""Aim scenarios at coverage holes, by rehearsing them on what earlier runs show of the agent.

`behaviour` learns to predict the agent's next move. A `rehearsal` plays that prediction through a scenario, at no cost.
The `planner` rehearses many scenarios, drawn anew or made by `mutation`, and picks those that promise most.
"""
