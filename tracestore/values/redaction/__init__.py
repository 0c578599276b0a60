"""Replace secrets with placeholders, and put them back in a replay.

Most events hold none, so a `redactor` first looks for quick `cues`, and for the values that are `known` from variables
and headers. Only then does `finding` search a text, for `shapes` such as a vendor's key or a URL's password, and for
`named_values`, `tables` and passwords in other `languages`.
There `names` says what a name may hold, and `likeness` whether a value is a secret or stands for one.
A `run_redactor` learns what is found in one run, and replaces it there even without its name.
`placeholders` makes what is logged instead. A replay is `restoring` what it can, and matches the rest by `agreement`.
"""

from tracestore.values.redaction.placeholders import (
    PLACEHOLDER,
    hashed_placeholder,
    sub_outside_placeholders,
    variable_placeholder,
)
from tracestore.values.redaction.redactor import Redactor
from tracestore.values.redaction.restoring import restored
from tracestore.values.redaction.run_redactor import RunRedactor

__all__ = [
    "PLACEHOLDER",
    "Redactor",
    "RunRedactor",
    "hashed_placeholder",
    "restored",
    "sub_outside_placeholders",
    "variable_placeholder",
]
