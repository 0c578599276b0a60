"""A run's findings, arranged for a page."""

from collections import defaultdict
from collections.abc import Iterable

from tracestore.engine.verdicts.findings import Finding


def by_seq(findings: Iterable[Finding]) -> dict[int | None, list[Finding]]:
    pinned = defaultdict(list)
    for finding in findings:
        pinned[finding.seq].append(finding)
    return pinned


def alike(findings: Iterable[Finding]) -> list[tuple[str, str, list[int | None]]]:
    """Each kind and text once, with its events."""
    seqs = defaultdict(list)
    for finding in findings:
        seqs[finding.kind, finding.text].append(finding.seq)
    return [(kind, text, own) for (kind, text), own in seqs.items()]
