"""Limits on what a file expands to."""

from tracestore.files.reading import _CHUNK_BYTES as _CHUNK_BYTES
from tracestore.files.reading import BOMB as BOMB
from tracestore.files.reading import expanded_bytes_max as expanded_bytes_max
