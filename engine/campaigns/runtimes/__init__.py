"""Play a suite's scored scenarios as a campaign.

A `Runtime` (`protocol`) is whatever answers the user, and `builtin` has those that come with tracestore. `world` turns
a scored scenario into mocks and faults, `player` turns a runtime into an agent, and `target` makes a campaign's target
of both. `suite_run` runs and scores it, and `pytest_cases` does so as tests.
"""
