"""HTTP requests, whichever library makes them: every model call, and other requests that the user asks for.

`exchange` decides what becomes of one request, and knows no library. `httpx`, `aiohttp`, `urllib3`, `http_client`
and `lm15` each subclass it to say how theirs is read, sent and answered. The first of them to take a request clears it,
so those beneath it let it pass. `relay` brings in a client that none of them sees, if it connects to `base_urls`.

`messages` has the neutral request and the streamed body, and `tool_call` logs a request that is not for a model.
`provider_calls` logs those that go to a model's provider, unasked.
"""

PROXY_PATH = "/tracestore-proxy-"
SEEN_HEADER = "x-tracestore-seen"
"""Tells our own proxy that a request has been logged already, and in which run."""
