"""A request and a response's body, in no library's terms."""

import sys
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from types import AsyncGeneratorType
from typing import Any, NamedTuple
from urllib.parse import SplitResult, unquote

import zstandard

from tracestore.capture.connections import Address
from tracestore.recording.sources import Reply

Fields = list[tuple[str, str]]

OF_THE_WIRE = ("content-encoding", "content-length", "transfer-encoding")

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def field(headers: Fields, name: str) -> str:
    """The first value of a header whose name is given in lower case, or else nothing."""
    return next((value for each, value in headers if each.lower() == name), "")


def is_chunked(headers: Fields) -> bool:
    return field(headers, "transfer-encoding").lower() == "chunked"


def without(headers: Fields, *names: str) -> Fields:
    return [(name, value) for name, value in headers if name.lower() not in names]


def as_text(raw: Any) -> Fields:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in raw]


def as_bytes(headers: Fields) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1", "replace"), value.encode("latin-1", "replace")) for name, value in headers]


class Request(NamedTuple):
    method: str
    url: SplitResult
    """Its path and query are still percent-encoded."""
    headers: Fields
    body: bytes | None = None
    """None stands for the agent's own, which need not have been read."""

    @property
    def address(self) -> Address:
        return Address.of_url(self.url.scheme, self.url.hostname or "", self.url.port)

    @property
    def host(self) -> str:
        """The host, with its port unless that is the usual one."""
        return self.url.netloc.rpartition("@")[2].lower().removesuffix(_DEFAULT_PORTS.get(self.url.scheme, ""))

    @property
    def target(self) -> str:
        return f"{self.url.path or '/'}?{self.url.query}" if self.url.query else self.url.path or "/"

    @property
    def bare_url(self) -> str:
        """The URL as it is logged, without the parts that may hold a credential."""
        return f"{self.url.scheme}://{self.host}{unquote(self.url.path) or '/'}"

    def with_body(self, body: bytes) -> "Request":
        return self._replace(
            headers=[*without(self.headers, *OF_THE_WIRE), ("Content-Length", str(len(body)))], body=body
        )


class Body:
    """A body that is read piece by piece. Iterating it again goes on where the last iteration stopped.

    It closes `owner`, if there is one, when it ends or is closed.
    """

    def __init__(self, pieces: Any, owner: Any = None, change: Callable[[bytes], bytes] = bytes) -> None:
        self._pieces, self._owner, self._change = pieces, pieces if owner is None else owner, change
        self._rest: Any = None

    @classmethod
    def of(cls, reply: Reply) -> "Body":
        return cls([reply.content] if reply.stream is None else reply.stream)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.next, b"")

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        if piece := await self.next_async():
            return piece
        raise StopAsyncIteration

    def next(self) -> bytes:
        """The next piece, which is empty at the end."""
        if self._rest is None:
            self._rest = iter(self._pieces)
        try:
            for piece in self._rest:
                if piece := self._change(piece):
                    return piece
        except BaseException:
            self.close()
            raise
        self.close()
        return b""

    async def next_async(self) -> bytes:
        if self._rest is None:
            self._rest = aiter(self._pieces) if hasattr(self._pieces, "__aiter__") else iter(self._pieces)
        if not hasattr(self._rest, "__anext__"):
            return self.next()
        try:
            async for piece in self._rest:
                if piece := self._change(piece):
                    return piece
        except BaseException:
            await self.aclose()
            raise
        await self.aclose()
        return b""

    def close(self) -> None:
        owner, self._owner = self._owner, None
        if hasattr(owner, "close"):
            owner.close()

    async def aclose(self) -> None:
        if isinstance(self._rest, AsyncGeneratorType) and not self._rest.ag_running:
            await self._rest.aclose()
        if not hasattr(self._owner, "aclose"):
            return self.close()
        owner, self._owner = self._owner, None
        await owner.aclose()
        return None


def decoder(encoding: str) -> Callable[[bytes], bytes] | None:
    """A function that undoes a content encoding, piece by piece. None if we do not know the encoding."""
    encoding = encoding.strip().lower()
    if encoding in ("gzip", "x-gzip", "deflate"):
        return _Inflater().add
    if encoding == "zstd":
        return zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress
    # A client asks for Brotli only if it has loaded one of these.
    if encoding == "br" and (brotli := sys.modules.get("brotli") or sys.modules.get("brotlicffi")):
        process: Callable[[bytes], bytes] = brotli.Decompressor().process
        return process
    return None


class _Inflater:
    """Reads gzip of several members, and deflate with or without zlib's header, as servers send all three."""

    def __init__(self) -> None:
        self._member: Any = None

    def add(self, data: bytes) -> bytes:
        plain = b""
        while data:
            if self._member is None:
                has_header = data[0] == 0x1F or data[0] & 0x0F == zlib.DEFLATED
                self._member = zlib.decompressobj(32 + zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
            elif self._member.eof:
                if data[0] != 0x1F:  # Padding.
                    break
                self._member = zlib.decompressobj(32 + zlib.MAX_WBITS)
            plain += self._member.decompress(data)
            data = self._member.unused_data
        return plain
