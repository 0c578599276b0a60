"""Tell a file of protocols by its name, without loading a parser."""

import re
from pathlib import Path


def protocol_suffix(path: Path) -> str | None:
    """`.csp` or `.aut`, for such a file, compressed or not."""
    return match[1] if (match := re.search(r"(\.csp|\.aut)(\.gz|\.zst)?$", path.name.lower())) else None
