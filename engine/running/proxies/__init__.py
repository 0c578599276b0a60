"""Servers that stand between an agent in any language and its model or its MCP tools.

`proxy` is the one for model calls. `routes` and `launchers` point a program at it, and `forwarder` sends each request
on inside the run. In a replay, `replay_fit` and `renames` hide the names that the program makes up anew.

`mcp/` is the MCP wrapper.
"""
