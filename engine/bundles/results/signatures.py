"""Distinct signatures, worked out from the reports in the log. Counts are public, and all the rest is private."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from tracestore.arguments import StrPath
from tracestore.engine.bundles.fields.members import schema_id
from tracestore.engine.bundles.results.logged import CaseTally, LoggedCases, tally_warning
from tracestore.engine.bundles.results.outputs import write_json
from tracestore.engine.bundles.sanitisers import (
    OTHER,
    SIGNAL,
    UNKNOWN,
    FaultSignature,
    SourceTree,
    findings,
    never_started,
    signatures_of,
)
from tracestore.events import CaseRan
from tracestore.files.writing import new_folder, writing
from tracestore.store import Store

_EXAMPLES_MAX = 20
_DETAIL_CHARS_MAX = 120


class Signatures(LoggedCases):
    """The distinct faults of one sanitiser pass. Get one from `sanitise_bundle` or `read_signatures`."""

    command = "tracestore bundle signatures"
    is_private = True

    def __init__(self) -> None:
        super().__init__()
        self.with_reports = 0
        self.with_signals = 0
        """How many cases crashed with no report."""
        self._unstarted, self._limited = CaseTally(), CaseTally()
        self._cases: defaultdict[FaultSignature, CaseTally] = defaultdict(CaseTally)

    def _add_given(self, given: Any) -> None:
        super()._add_given(given)
        self.tree = SourceTree(given.sources["root"], given.sources["files"])

    def _add_case(self, case: CaseRan) -> None:
        super()._add_case(case)
        if found := signatures_of(case, case.stderr, case.stack, self.tree):
            self._add_signatures(case, found)
        elif case.stderr and never_started(case.stderr):
            self._unstarted.add(case)
        elif case.status == "terminated_by_signal" and not case.capped:
            self._limited.add(case)

    def _add_signatures(self, case: CaseRan, found: set[FaultSignature]) -> None:
        is_signal = any(signature.sanitizer == SIGNAL for signature in found)
        self.with_signals += is_signal
        self.with_reports += not is_signal
        for signature in found:
            self._cases[signature].add(case)

    def _signatures(self, signals: bool) -> list[FaultSignature]:
        return sorted(signature for signature in self._cases if signals or signature.sanitizer != SIGNAL)

    def counts(self, *, signals: bool = True) -> dict[str, Any]:
        """The counts, as in signatures-counts.json. That file is without `signals`, which the specification lacks."""
        by_kind: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for sanitizer, kind, _ in (signatures := self._signatures(signals)):
            by_kind[sanitizer][kind] += 1
        return {
            "schema": schema_id("signature-counts"),
            "program": self.program,
            "tool": self.tool,
            "repeat": self.repeat,
            "signatures": len(signatures),
            "by_sanitizer_and_kind": {sanitizer: dict(kinds) for sanitizer, kinds in by_kind.items()},
            "cases": {
                "replayed": self.replayed,
                "with_reports": self.with_reports,
                "skipped_beyond_budget": self.given.skipped,
            },
            "status_counts": dict(self.status_counts),
        }

    def private(self, *, signals: bool = True) -> dict[str, Any]:
        """Each signature with its frame and its cases, as in signatures-private.json."""
        return {
            "schema": schema_id("signatures-private"),
            "program": self.program,
            "source_root": self.given.sources["root"],
            "signatures": [self._private_entry(signature) for signature in self._signatures(signals)],
        }

    def _private_entry(self, signature: FaultSignature) -> dict[str, Any]:
        cases, first = self._cases[signature], self._cases[signature].first[0]
        entry = signature._asdict() | {"cases": cases.count, "first_case": first.case_id, "first_t_ms": first.t_ms}
        entry["example_cases"] = [case.case_id for case in cases.first[:_EXAMPLES_MAX]]
        if signature.kind == OTHER:
            entry["detail"] = dict(findings(first.stderr, self.tree))[signature][:_DETAIL_CHARS_MAX]
        return entry

    def write(self, out: StrPath, *, private: bool = False) -> None:
        with new_folder(Path(out)) as folder, writing(Path(out)):
            write_json(folder / "signatures-counts.json", self.counts(signals=False))
            if private:
                (path := folder / "signatures-private.json").touch(0o600)
                write_json(path, self.private(signals=False))

    @property
    def unknown(self) -> list[str]:
        """Why finding nothing may not mean that there is nothing."""
        reasons = tally_warning(self.setup_errors, "never ran") + tally_warning(self.capped, "got killed at a cap")
        reasons += tally_warning(self.timeouts, "timed out")
        reasons += tally_warning(self._limited, "got killed, as at a limit on CPU time, memory or a file's size")
        reasons += tally_warning(self._unstarted, "did not start: the loader or the sanitiser gave up")
        return reasons if self.replayed else ["no case was run"]

    @property
    def warnings(self) -> list[str]:
        frameless = [signature for signature in self._cases if signature.frame == UNKNOWN]
        if not frameless:
            return super().warnings
        firsts = (self._cases[signature].first[0] for signature in frameless)
        if not any(case.stderr or case.stack for case in firsts):
            return [*super().warnings, "some crashes left no stack in the log, so those of one signal count once"]
        advice = (
            "some findings have no frame in the program's sources, so those of one kind count once. Is the build "
            "compiled with -g, is llvm-symbolizer installed, and does a moved build have --compile-root?"
        )
        return [*super().warnings, advice]


def read_signatures(store: Store, run: str = "last") -> Signatures:
    """A completed sanitiser pass, from the log alone."""
    return Signatures.read(store, run)
