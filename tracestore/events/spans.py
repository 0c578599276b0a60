"""OpenTelemetry spans, which are logged as they were received. `traces.spans` derives a run's calls from them."""

import hashlib
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from tracestore.events.history import Scrub
from tracestore.events.vocabulary import Event, RunStarted
from tracestore.values import TAG, Plain

FORMAT = "otlp"


class Span(Event, frozen=True, kw_only=True, tag="span"):
    """One OpenTelemetry span."""

    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str = ""
    kind: str | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    status: str | None = None
    """`ok` or `error`. Instrumentations leave it unset when nothing went wrong."""
    status_message: str | None = None
    attributes: Any = None
    """Its attributes by name. So are the `attributes` inside the next four fields."""
    events: Any = None
    links: Any = None
    resource: Any = None
    scope: Any = None
    dropped_attributes: int = 0

    @property
    def is_open(self) -> bool:
        return self.start_ns is not None and self.end_ns is None


def as_runs(spans: Iterable[Span], start: RunStarted) -> dict[str, list[Event]]:
    """The events to log for each run that these spans belong to, with `start` before them.

    Each span is a writer of one event, named by its id. So readers drop a span or a start that comes again, and no
    order of arrival leaves a gap in a writer's count.
    """
    runs: dict[str, list[Event]] = {}
    for span in spans:
        # Some trace ids begin with zeros or with a time, and a run is named by the start of its id.
        run_id = hashlib.sha256(span.trace_id.encode()).hexdigest()[:24]
        if run_id not in runs:
            runs[run_id] = [replace(start, run_id=run_id, writer=FORMAT, n=0, clock=0)]
        writer = f"{span.span_id}-open" if span.is_open else span.span_id  # It may come again once it has ended.
        ts = None if span.start_ns is None else span.start_ns // 1000
        runs[run_id].append(replace(span, run_id=run_id, writer=writer, n=0, clock=1 + (ts or 0), ts=ts))
    return runs


def scrub_dotted(scrub: Scrub, value: Plain, path: str) -> Plain:
    """Redact a field of a span. An attribute such as `http.request.header.cookie` is judged by its last name too."""
    return _by_last_names(scrub, scrub(value, path), path)


def _by_last_names(scrub: Scrub, value: Plain, path: str) -> Plain:
    if type(value) is list:
        return [_by_last_names(scrub, item, f"{path}[{index}]") for index, item in enumerate(value)]
    if type(value) is not dict or TAG in value:
        return value
    scrubbed = {}
    for key, item in value.items():
        prefix, _, name = key.rpartition(".")
        if prefix.endswith("header"):  # Older conventions write a header's dashes as underscores.
            name = name.replace("_", "-")
        if prefix:
            item = scrub(item, f"{path}.{key}", name)
        scrubbed[key] = _by_last_names(scrub, item, f"{path}.{key}")
    return scrubbed
