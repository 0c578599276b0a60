"""The httpx transport that sends with aiohttp. The SDKs' `DefaultAioHttpClient` has it, each in a copy of its own."""

from typing import Any

from tracestore.capture.http import adapt_async


def adapt(transports: Any) -> None:
    adapt_async(transports.httpx, transports.AiohttpTransport)
