"""The ways to run an agent. Each opens a run, has the agent act in it, and says what came of that.

`record` records a command. `replay` replays or forks a run, in a `with` block or for whoever supervises a command.
`marked_tests` does both for the pytest plugin, and `mcp_wrapper` stands between an MCP client and its server.
"""
