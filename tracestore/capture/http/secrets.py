"""Teach the redactor the secrets in headers and queries. No header is logged, but servers quote a wrong key."""

import re
from functools import lru_cache

from tracestore.capture.http.messages import Fields
from tracestore.recording.run import Run

_SECRET_NAME = re.compile(r"(?!idempotency).*(?:auth|key|token|secret|password|signature|cookie$)|sig", re.IGNORECASE)
_COOKIE_VALUE = re.compile(r'(?:^|; *)(?!(?:path|domain|expires)=)[^=;]+="?([^;"]{16,})', re.IGNORECASE)


def learn(run: Run, fields: Fields) -> None:
    if (redactor := run.journal.redactor) is None:
        return
    for name, value in fields:
        # A signature of AWS is good for one request, and learning each would slow every later one.
        if not _may_be_secret(name) or value.startswith("AWS4-"):
            continue
        for secret in _COOKIE_VALUE.findall(value) if name.lower().endswith("cookie") else [value.rpartition(" ")[2]]:
            redactor.learn(secret)


@lru_cache(256)
def _may_be_secret(name: str) -> bool:
    return bool(_SECRET_NAME.match(name))
