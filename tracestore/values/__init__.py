"""Python values and their plain form, which is JSON with tags for what JSON cannot hold.

`encode` gives a value's `plain` form, with the codecs of `scalars` and the descriptions of `objects`. `decode` reads it
back without running any class, and `rebuild` makes real objects for a replay. `redaction` replaces
secrets, and `personal` adds personal data on request. `imprints` tell whether a value has changed.
"""

from tracestore.values.decode import decode
from tracestore.values.encode import encode
from tracestore.values.plain import TAG, Object, Plain, canonical, holds_inexact, printable, strings, to_text

__all__ = [
    "TAG",
    "Object",
    "Plain",
    "canonical",
    "decode",
    "encode",
    "holds_inexact",
    "printable",
    "strings",
    "to_text",
]
