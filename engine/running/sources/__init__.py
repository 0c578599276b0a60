"""What stands in for an agent's world when it is run on a scenario.

`world` has the sources for faults and mocks, `perturbations` the one that changes what a model is sent, and
`functions` the one that runs tools written in Python. `meter` keeps the run within its budgets, and `env` calls the
agent and gives it its way to the tools.
"""
