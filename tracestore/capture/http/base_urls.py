"""The addresses at which a model may be: those of the usual providers, and those that variables give as base URLs."""

import contextlib
import os
import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from tracestore.capture.connections import Address
from tracestore.capture.http import PROXY_PATH
from tracestore.dialects.provider_api import HOSTS

_VARIABLE = re.compile(r".*_(?:BASE_URL|API_BASE)|OLLAMA_HOST|AZURE_OPENAI_ENDPOINT|AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
_OLLAMA_PORT = 11434


def may_serve_a_model(address: Address) -> bool:
    names = [address._replace(host=host) for host in (address.host, *address.aliases)]
    if address.port == _OLLAMA_PORT or (address.port == 443 and any(HOSTS.fullmatch(one.host) for one in names)):
        return True
    return not {one.key for one in names}.isdisjoint(given.key for given in _in_variables())


def _in_variables() -> Iterator[Address]:
    for name in filter(_VARIABLE.fullmatch, list(os.environ)):
        with contextlib.suppress(ValueError):
            url = urlsplit(os.environ.get(name, ""))
            if url.scheme in ("http", "https") and url.hostname and not url.path.startswith(PROXY_PATH):
                yield Address.of_url(url.scheme, url.hostname, url.port)
