"""Folders that are written or left alone."""

from tracestore.files.writing import require_free as require_free
from tracestore.files.writing import writing as writing

CACHES = frozenset({".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})
