"""The closed lists of kinds of finding. Anything else is `other`."""

import re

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


def _by_phrase(phrases: dict[str, str], text: str) -> str | None:
    return next((kind for kind, phrase in phrases.items() if re.search(phrase, text)), None)


def asan_kind(text: str) -> str:
    term = re.split(r"[^\w-]", text.lower(), maxsplit=1)[0]
    return _by_phrase(_ASAN_PHRASES, text) or (term if term in _ASAN_TERMS else OTHER)


def ubsan_kind(text: str) -> str:
    return _by_phrase(_UBSAN_PHRASES, text) or OTHER
