"""Distinct signatures, worked out from the reports in the log. Counts are public, and all the rest is private."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from tracestore.arguments import StrPath
from tracestore.engine.bundles.fields.members import schema_id
from tracestore.engine.bundles.results.logged import CaseTally, LoggedCases, tally_warning
from tracestore.engine.bundles.results.outputs import write_json
from tracestore.engine.bundles.sanitisers import OTHER, UNKNOWN, FaultSignature, SourceTree, findings, never_started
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
        self._unstarted = CaseTally()
        self._cases: defaultdict[FaultSignature, CaseTally] = defaultdict(CaseTally)

    def _add_given(self, given: Any) -> None:
        super()._add_given(given)
        self.tree = SourceTree(given.sources["root"], given.sources["files"])

    def _add_case(self, case: CaseRan) -> None:
        super()._add_case(case)
        found = dict(findings(case.stderr or "", self.tree))
        self.with_reports += bool(found)
        if case.stderr and not found and never_started(case.stderr):
            self._unstarted.add(case)
        for signature in found:
            self._cases[signature].add(case)

    def counts(self) -> dict[str, Any]:
        """What signatures-counts.json holds."""
        by_kind: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for sanitizer, kind, _ in sorted(self._cases):
            by_kind[sanitizer][kind] += 1
        return {
            "schema": schema_id("signature-counts"),
            "program": self.program,
            "tool": self.tool,
            "repeat": self.repeat,
            "signatures": len(self._cases),
            "by_sanitizer_and_kind": {sanitizer: dict(kinds) for sanitizer, kinds in by_kind.items()},
            "cases": {
                "replayed": self.replayed,
                "with_reports": self.with_reports,
                "skipped_beyond_budget": self.given.skipped,
            },
            "status_counts": dict(self.status_counts),
        }

    def private(self) -> dict[str, Any]:
        """What signatures-private.json holds."""
        return {
            "schema": schema_id("signatures-private"),
            "program": self.program,
            "source_root": self.given.sources["root"],
            "signatures": [self._private_entry(signature) for signature in sorted(self._cases)],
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
            write_json(folder / "signatures-counts.json", self.counts())
            if private:
                (path := folder / "signatures-private.json").touch(0o600)
                write_json(path, self.private())

    @property
    def unknown(self) -> list[str]:
        """Why finding nothing may not mean that there is nothing."""
        reasons = tally_warning(self.setup_errors, "never ran") + tally_warning(self.capped, "got killed at a cap")
        reasons += tally_warning(self.timeouts, "timed out")
        reasons += tally_warning(self._unstarted, "did not start: the loader or the sanitiser gave up")
        return reasons if self.replayed else ["no case was run"]

    @property
    def warnings(self) -> list[str]:
        if not any(signature.frame == UNKNOWN for signature in self._cases):
            return super().warnings
        advice = (
            "some findings have no frame in the program's sources, so those of one kind count once. Is the build "
            "compiled with -g, is llvm-symbolizer installed, and does a moved build have --compile-root?"
        )
        return [*super().warnings, advice]


def read_signatures(store: Store, run: str = "last") -> Signatures:
    """A completed sanitiser pass, from the log alone."""
    return Signatures.read(store, run)
