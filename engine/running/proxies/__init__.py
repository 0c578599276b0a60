"""Servers that stand between an agent in any language and its model or its MCP tools."""
