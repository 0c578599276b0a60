"""The lines whose branches a source file excludes with lcov's markers.

The markers for exception branches exclude every branch of their lines. That is what the lcov 1.15 and 1.16 of Debian
and Ubuntu do, and so the specification's toolchain, although lcov's manual says that the other branches stay.
"""

from tracestore.errors import InputError

_KINDS = (b"LCOV_EXCL_", b"LCOV_EXCL_BR_", b"LCOV_EXCL_EXCEPTION_BR_")


def excluded_lines(text: bytes, path: str) -> set[int]:
    """A section takes in the line that starts it, but not the line that stops it. Sections do not nest."""
    excluded: set[int] = set()
    if _KINDS[0] not in text:
        return excluded
    started: dict[bytes, int] = {}
    for number, line in enumerate(text.split(b"\n"), 1):
        for kind in _KINDS:
            if kind + b"STOP" in line:
                started.pop(kind, None)
            elif kind + b"START" in line:
                started.setdefault(kind, number)
        if started or any(kind + b"LINE" in line for kind in _KINDS):
            excluded.add(number)
    if started:
        kind, number = next(iter(started.items()))
        advice = 'End the section, or set build.exclusion_markers to "ignored" in the definition.'
        raise InputError(f"{kind.decode()}START has no {kind.decode()}STOP after it. {advice}", path, number)
    return excluded
