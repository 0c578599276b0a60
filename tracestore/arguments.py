"""The forms that arguments of public functions may take."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

StrPath = str | os.PathLike[str]
VolatileRule = str | re.Pattern[str]
"""A field's name or dotted path, or a pattern of text, that differs in every run."""


def as_list(given: Any) -> list[Any]:
    """Where several names, patterns or paths are taken, one may be given bare."""
    return [given] if isinstance(given, str | re.Pattern | os.PathLike) else list(given)


def is_http_url(url: str) -> bool:
    try:
        return (parts := urlsplit(url)).scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
