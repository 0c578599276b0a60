"""The MCP wrapper, which stands between a client in any language and its server.

`mediator` brings each request to the boundary. A transport, `stdio` or `http`, hands it the request with a `link.Link`:
the way to that request's client and server. `http` sends with `http_client`, and keeps `headers` true to the body.
`server_requests` follows what a server asks back, and `seen_calls` governs a call that its client has logged.
`scenario_tools` is a server of our own, with a scenario's tools.
"""
