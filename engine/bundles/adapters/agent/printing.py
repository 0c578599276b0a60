"""What bash's `echo` and `printf` print, where that is certain."""

import os
import re
from typing import Literal

from tracestore.engine.bundles.adapters.adapter import Inexpressible

_LETTERS = dict(zip(b"abeEfnrtv\\", b"\a\b\x1b\x1b\f\n\r\t\v\\", strict=True))
# They differ in how an octal number starts, and in whether a quote can be escaped.
_OWN = {
    "echo": rb"0[0-7]{0,3}",
    "%b": rb"0[0-7]{0,3}|[1-7][0-7]{0,2}",
    "format": rb"[0-7]{1,3}|['\"?]",
    "quotes": rb"[0-7]{1,3}|['\"?]",
}
_DIRECTIVE = re.compile(r"(%[-+ #0-9.]*.?)", re.DOTALL)
_SUPPORTED = re.compile(r"%-?([1-9]\d{0,5})?(\.\d{1,6})?[sb]|%-?\d{0,6}[dixXou]")


def unescaped(text: str, dialect: Literal["echo", "%b", "format", "quotes"]) -> bytes:
    def replacement(match: re.Match[bytes]) -> bytes:
        code = match[1]
        if code[0] in b"cuU":  # These stop the output, or depend on the locale.
            raise Inexpressible(f"it has the escape \\{code.decode()}")
        if code[0] in b"x01234567":
            return bytes([(int(code[1:], 16) if code[0] in b"x" else int(code, 8)) & 0xFF])
        return bytes([_LETTERS.get(code[0], code[0])])

    return re.sub(rb"\\([abeEfnrtv\\cuU]|x[0-9A-Fa-f]{1,2}|%b)" % _OWN[dialect], replacement, os.fsencode(text))


def echoed(arguments: list[str]) -> bytes:
    flags = ""
    while arguments and re.fullmatch("-[neE]+", arguments[0]):
        flags, arguments = flags + arguments[0], arguments[1:]
    text = " ".join(arguments)
    data = unescaped(text, "echo") if flags.rfind("e") > flags.rfind("E") else os.fsencode(text)
    return data if "n" in flags else data + b"\n"


def printed(arguments: list[str]) -> bytes:
    ended = arguments[:1] == ["--"]
    if ended:
        arguments = arguments[1:]
    if not arguments or (arguments[0].startswith("-") and len(arguments[0]) > 1 and not ended):
        raise Inexpressible("its printf has an option, or no format")
    pieces, values, output = _DIRECTIVE.split(arguments[0]), arguments[:0:-1], []
    while True:  # The format is used again for as long as it takes values.
        before = len(values)
        for place, piece in enumerate(pieces):
            if place % 2 == 0:
                output.append(unescaped(piece, "format"))
            else:
                output.append(b"%" if piece == "%%" else _formatted(piece, values.pop() if values else ""))
        if len(values) in (0, before):
            return b"".join(output)


def _formatted(directive: str, value: str) -> bytes:
    if _SUPPORTED.fullmatch(directive):
        if directive[-1] in "sb":
            data = unescaped(value, "%b") if directive[-1] == "b" else os.fsencode(value)
            return directive.encode() % data
        if re.fullmatch(r"0?|[1-9][0-9]{0,17}", value.removeprefix("-") if directive[-1] in "di" else value):
            return directive.encode() % int(value.rstrip("-") or 0)
    raise Inexpressible(f"its printf has {directive} for {value[:20]!r}")
