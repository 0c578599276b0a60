"""What in some runs looks secret or personal, found by redacting them and keeping nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import msgspec

from tracestore.engine.exchange.claims.contents import Contents, screen_for
from tracestore.housekeeping.redaction import redacted
from tracestore.log.runs import Line
from tracestore.store import Patterns, Store
from tracestore.values.personal import KINDS, Screen
from tracestore.values.redaction import PLACEHOLDER


class Finding(msgspec.Struct):
    kind: str
    values: int
    """How many different ones."""
    runs: int
    example: str | None
    """With its middle hidden. A credential has none."""
    run_id: str
    event: str
    """The type of an event of that run that holds one."""


class Preview(msgspec.Struct):
    runs: int
    findings: list[Finding]
    """What the archive would still hold, after the redaction that was asked for."""
    unscreened: int
    """Runs of test bundles, whose inputs are neither searched nor redacted."""
    private: int
    """Runs that would be left out."""


def preview_archive(
    store: Store,
    run_ids: Iterable[str] | None = None,
    *,
    redact: Patterns = (),
    redact_kinds: Iterable[str] = (),
    private: bool = False,
) -> Preview:
    """What would still look secret or personal in an archive of these runs. Nothing is written."""
    contents, texts = Contents(store, run_ids, private), dict[str, str]()
    screen = Screen(kinds=["all"], found=texts.__setitem__)
    values, runs = defaultdict[str, set[str]](set), Counter[str]()
    firsts: dict[str, tuple[str, str, str]] = {}
    for run, lines, _ in contents.taken(screen_for(redact, redact_kinds)):
        if contents.is_bundle(run):
            continue
        kinds = set()
        for before, after in zip(lines := list(lines), redacted(lines, screen), strict=True):
            for stand_in in () if before is after else sorted(_placeholders(after) - _placeholders(before)):
                kinds.add(kind := name if (name := stand_in.split(":")[1]) in KINDS else "credential")
                values[kind].add(stand_in)
                firsts.setdefault(kind, (stand_in, run.run_id, before.type))
        runs.update(kinds)
    findings = [
        Finding(kind, len(values[kind]), runs[kind], _masked(texts.get(firsts[kind][0])), *firsts[kind][1:])
        for kind in ("credential", *KINDS)
        if kind in firsts
    ]
    return Preview(len(contents.run_ids), findings, contents.bundles, contents.private)


def _placeholders(line: Line) -> set[str]:
    return set(PLACEHOLDER.findall(line.text.decode()))


def _masked(text: str | None) -> str | None:
    return text and f"{text[: (shown := len(text) // 4)]}…{text[len(text) - shown :]}"
