"""Take cases and their blobs back out of the log."""

import base64
import contextlib
import tempfile
from collections.abc import Callable, Container, Iterator
from pathlib import Path

from tracestore.engine.bundles.fields.members import REF_PREFIX
from tracestore.engine.bundles.format.models import Case
from tracestore.errors import InputError, StoreError
from tracestore.events import Blob, CaseRan
from tracestore.store import Store
from tracestore.values import decode


def logged_cases(store: Store, run_id: str, case_ids: Container[str]) -> list[Case]:
    """The cases with these ids, in the bundle's order."""
    found = {}
    for event in store.stream(run_id):
        if type(event) is CaseRan and not event.rerun and event.case_id in case_ids:
            if event.input is None:
                raise InputError(f"the run {run_id} did not log the inputs of the case {event.case_id}")
            found[event.ordinal] = Case.from_json({**decode(event.input), "id": event.case_id, "t_ms": event.t_ms})
    return [found[ordinal] for ordinal in sorted(found)]


@contextlib.contextmanager
def logged_blobs(store: Store, run_id: str, cases: list[Case]) -> Iterator[Callable[[str], bytes]]:
    """A function from a ref of these cases to its content, which waits on disk meanwhile."""
    missing = {ref for case in cases for ref in case.refs()}
    with tempfile.TemporaryDirectory(prefix="tracestore-") as folder:
        for event in store.stream(run_id):
            if type(event) is Blob and (ref := REF_PREFIX + event.sha256) in missing:
                Path(folder, ref).write_bytes(base64.b64decode(event.base64))
                missing.remove(ref)
        if missing:
            raise StoreError(f"the blob {min(missing)} is missing from the run {run_id}. See `tracestore verify`")
        yield lambda ref: Path(folder, ref).read_bytes()
