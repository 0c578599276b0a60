"""The forms that arguments of public functions may take."""

import os
import re
from typing import Any

StrPath = str | os.PathLike[str]


def as_list(given: Any) -> list[Any]:
    """Where several names, patterns or paths are taken, one may be given bare."""
    return [given] if isinstance(given, str | re.Pattern | os.PathLike) else list(given)
