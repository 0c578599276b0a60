"""Read what a sanitiser printed as signatures. Kinds of fault come from closed lists, and any other is `other`.

A program that dies of a signal with no report, as from `abort()`, has a signature too, though not in the specification.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

OTHER = "other"

_ASAN_PHRASES = {
    "allocation-size-too-big": r"requested allocation size",
    "out-of-memory": r"out.of.memory",
    "double-free": r"double-free",
    "bad-free": r"attempting free on address which was not malloc",
    "bad-malloc-usable-size": r"malloc_usable_size",
    "calloc-overflow": r"calloc.(?:parameters )?overflow",
    "reallocarray-overflow": r"reallocarray.(?:parameters )?overflow",
    "pvalloc-overflow": r"pvalloc.(?:parameters )?overflow",
    "invalid-aligned-alloc-alignment": r"invalid alignment requested in aligned_alloc",
    "invalid-posix-memalign-alignment": r"invalid alignment requested in posix_memalign",
    "invalid-allocation-alignment": r"invalid allocation alignment",
    "failed-to-allocate": r"failed to allocate",
    "param-overlap": r"\w-param-overlap",
}

_ASAN_TERMS = frozenset(
    """heap-buffer-overflow global-buffer-overflow stack-buffer-overflow dynamic-stack-buffer-overflow
    stack-buffer-underflow stack-overflow container-overflow heap-use-after-free stack-use-after-return
    stack-use-after-scope use-after-poison alloc-dealloc-mismatch new-delete-type-mismatch negative-size-param
    invalid-pointer-pair odr-violation unknown-crash deadlysignal segv bus fpe ill abrt trap""".split()  # noqa: SIM905
)

# The first that matches counts.
_UBSAN_PHRASES = {
    "unsigned-integer-overflow": r"^unsigned integer overflow",
    "signed-integer-overflow": r"^signed integer overflow|^division of .* by -1",
    "negation-overflow": r"^negation of",
    "shift-exponent": r"^shift exponent",
    "left-shift-negative": r"^left shift of negative",
    "left-shift-overflow": r"^left shift of",
    "division-by-zero": r"^division by zero",
    "index-out-of-bounds": r"^index .* out of bounds",
    "misaligned-access": r"misaligned address",
    "pointer-overflow": r"^applying .*offset|^pointer index expression|^(?:addition|subtraction) of unsigned offset",
    "nonnull-argument": r"^null pointer passed as argument",
    "nonnull-return": r"^null pointer returned from",
    "null-pointer-use": r"^(?:load of|store to|member (?:access within|call on)|reference binding to) null pointer",
    "invalid-value-load": r"^load of value .* not a valid value",
    "vla-bound": r"^variable length array bound",
    "function-type-mismatch": r"through pointer to incorrect function type",
    "implicit-conversion": r"^implicit conversion",
    "missing-return": r"^execution reached the end of a value-returning function",
    "float-cast-overflow": r"is outside the range of representable values",
    "insufficient-object-space": r"with insufficient space for an object",
    "bad-downcast": r"^downcast of",
    "bad-vptr": r"which does not point to an object of type",
    "unreachable": r"^execution reached an unreachable|^execution reached a __builtin_unreachable",
    "invalid-builtin": r"^passing zero to",
}

UNKNOWN = "?"

SIGNAL = "signal"
"""What stands for the sanitiser in the signature of a crash that none reported."""

# Linux's numbers, since cases run only there and their results are read anywhere.
_SIGNAL_NAMES = {
    4: "SIGILL", 5: "SIGTRAP", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 11: "SIGSEGV", 13: "SIGPIPE", 14: "SIGALRM",
    15: "SIGTERM", 31: "SIGSYS",
}  # fmt: skip
_SIGNALS_OF_LIMITS = (9, 24, 25)  # SIGKILL, SIGXCPU and SIGXFSZ come from a limit on the program, not from a fault.

TRACED_SIGNALS = ("SIGILL", "SIGTRAP", "SIGABRT")
"""The signals for which AddressSanitizer prints a stack only when it is told to."""

_LINE_CHARS_MAX = 4096
_ASAN = re.compile(r"ERROR: AddressSanitizer:? (.*)")
_UBSAN = re.compile(r":\d+:\d+: runtime error: (.*)")
_NO_START = re.compile("error while loading shared libraries|ASan runtime does not come first|ASan cannot proceed")
_FRAME = re.compile(r"\s*#(\d+) 0x[0-9a-f]+ +(?:in (.*))?")
_POSITION = re.compile(r"(?::\d+){1,2}$")


def _by_phrase(phrases: dict[str, str], text: str) -> str | None:
    return next((kind for kind, phrase in phrases.items() if re.search(phrase, text)), None)


def asan_kind(text: str) -> str:
    term = re.split(r"[^\w-]", text.lower(), maxsplit=1)[0]
    return _by_phrase(_ASAN_PHRASES, text) or (term if term in _ASAN_TERMS else OTHER)


def ubsan_kind(text: str) -> str:
    return _by_phrase(_UBSAN_PHRASES, text) or OTHER


class FaultSignature(NamedTuple):
    """What tells one fault from another."""

    sanitizer: str
    kind: str
    frame: str
    """The `file:function` of the innermost frame in the program's own sources."""


class SourceTree:
    """The program's own sources: where they were compiled, and their paths below that."""

    def __init__(self, root: str, files: Iterable[str]) -> None:
        self.root = root.rstrip("/") + "/"
        self._by_name = defaultdict(list)
        for file in sorted(files, key=lambda file: (file.count("/"), file)):
            self._by_name[posixpath.basename(file)].append(file)

    def relative(self, path: str) -> str | None:
        """A source's path below the root, or None if it is not the program's own.

        A relative path starts from wherever the compiler ran, so it is matched by its end.
        """
        if (path := posixpath.normpath(path)).startswith("/"):
            return path.removeprefix(self.root) if path.startswith(self.root) else None
        end = "/" + re.sub(r"^(?:\.\./)+", "", path)
        return next(
            (file for file in self._by_name.get(posixpath.basename(path), ()) if f"/{file}".endswith(end)), None
        )

    def split(self, text: str) -> tuple[str, str | None]:
        """What stands before the path that ends `text`, and that path if it is ours. Either may hold spaces."""
        if (start := text.find(self.root)) >= 0 and text[start - 1 : start] != "(":
            return text[:start].strip(), self.relative(text[start:])
        if " /" not in (spaced := f" {text}"):
            for space in re.finditer(" ", spaced):
                if file := self.relative(text[space.start() :]):
                    return text[: space.start()].strip(), file
        return "", None


class Ending(Protocol):
    """How a case ended."""

    @property
    def status(self) -> str: ...

    @property
    def exit_status(self) -> int | None: ...


def crash_of(case: Ending) -> str | None:
    """The name of the signal that the case crashed with, if it did."""
    if case.status != "terminated_by_signal" or (number := -(case.exit_status or 0)) in _SIGNALS_OF_LIMITS:
        return None
    return _SIGNAL_NAMES.get(number, f"SIG{number}")


def signatures_of(case: Ending, stderr: str | None, stack: str | None, tree: SourceTree) -> set[FaultSignature]:
    """The signatures of a case's reports, or else that of its crash, whose frame is read from `stack`."""
    if reported := {signature for signature, _ in findings(stderr or "", tree)}:
        return reported
    if (crash := crash_of(case)) is None or never_started(stderr or ""):
        return set()
    frame = next((signature.frame for signature, _ in findings(stack or "", tree)), UNKNOWN)
    return {FaultSignature(SIGNAL, crash, frame)}


def is_worth_logging(stderr: str) -> bool:
    """Whether a case's standard error holds a report, or says that the program did not start."""
    return "ERROR: AddressSanitizer" in stderr or ": runtime error: " in stderr or never_started(stderr)


def never_started(stderr: str) -> bool:
    return bool(_NO_START.search(stderr))


def findings(stderr: str, tree: SourceTree) -> Iterator[tuple[FaultSignature, str]]:
    """The signature of each report in a case's standard error, with its message."""
    lines = [line[:_LINE_CHARS_MAX] for line in stderr.splitlines()]
    starts = [place for place, line in enumerate(lines) if _ASAN.search(line) or _UBSAN.search(line)]
    for start, stop in zip(starts, [*starts[1:], len(lines)], strict=False):
        frame = next(filter(None, (_frame(text, tree) for text in _next_stack(lines[start + 1 : stop]))), None)
        if asan := _ASAN.search(lines[start]):
            yield FaultSignature("asan", asan_kind(asan[1]), frame or UNKNOWN), asan[1]
        elif ubsan := _UBSAN.search(lines[start]):
            file = tree.split(lines[start][: ubsan.start()])[1]
            place = f"{file}:{UNKNOWN}" if file else UNKNOWN
            yield FaultSignature("ubsan", ubsan_kind(ubsan[1]), frame or place), ubsan[1]


def _next_stack(lines: list[str]) -> Iterator[str]:
    has_begun = False
    for line in lines:
        frame = _FRAME.match(line)
        if has_begun and (frame is None or frame[1] == "0"):
            return
        if frame:
            has_begun = True
            yield (frame[2] or "").rstrip()


def _frame(text: str, tree: SourceTree) -> str | None:
    located = _POSITION.sub("", text)
    if located == text and f" {tree.root}" not in text:  # With no line, only an absolute path is surely a source's.
        return None
    function, file = tree.split(located)
    return f"{file}:{_without_parameters(function)}" if file and function else None


def _without_parameters(function: str) -> str:
    bare = re.sub(r"\)(?: ?(?:const|volatile|&&?|\[clone [^]]*\]))+$", ")", function)
    if not bare.endswith(")"):
        return function
    depth = 0
    for place in range(len(bare) - 1, 0, -1):
        depth += (bare[place] == ")") - (bare[place] == "(")
        if depth == 0:
            return bare if bare[:place].endswith("operator") and bare[place:] == "()" else bare[:place]
    return function
