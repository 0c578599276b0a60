"""Apply invariants to traces."""

import inspect
import reprlib
import traceback
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tracestore.engine.verdicts.invariants.builtin import Invariant, name_of
from tracestore.engine.verdicts.invariants.inquiry import NO_AGENT, Deferrals, Inquiry
from tracestore.engine.verdicts.invariants.strict_trace import InOuterRun, StrictTrace
from tracestore.errors import Unknown
from tracestore.traces import Trace, Violation
from tracestore.traces.gaps import harness_gap
from tracestore.traces.stream import BUNDLE
from tracestore.values import printable


class Unjudged(msgspec.Struct, frozen=True):
    """An invariant that gave no verdict on a run. This is never a pass."""

    run_id: str
    invariant: str
    reason: str
    raised: bool = False
    """The invariant itself is at fault, not the record."""


class RuleRaised(Unknown):
    """What the log says of an invariant that was at fault itself."""


class CheckReport(msgspec.Struct):
    """What `check` found."""

    invariants: list[str]
    runs: int = 0
    violations: list[Violation] = []
    unknown: list[Unjudged] = []
    spared: dict[str, int] = {}
    """For an invariant that only some of the runs are held to, how many are not."""

    @classmethod
    def joined(cls, reports: Sequence["CheckReport"]) -> "CheckReport":
        """The report of all these reports' runs."""
        whole, applied = cls([]), Counter[str]()
        for report in reports:
            whole.runs += report.runs
            whole.violations += report.violations
            whole.unknown += report.unknown
            for name in report.invariants:
                applied[name] += report.runs - report.spared.get(name, 0)
        return whole.applying(applied)

    def applying(self, runs_by_name: Mapping[str, int]) -> "CheckReport":
        self.invariants = list(runs_by_name)
        self.spared = {name: self.runs - runs for name, runs in runs_by_name.items() if runs < self.runs}
        return self

    @property
    def ok(self) -> bool:
        """Whether something was checked, and every invariant held on every run."""
        return bool(self.runs and self.invariants) and not self.violations and not self.unknown


def apply_invariants(traces: Trace | Iterable[Trace], invariants: Iterable[Invariant]) -> CheckReport:
    """Apply each invariant to each trace. One that raises gives no verdict on that run, which is never a pass."""
    same = tuple(invariants)
    report = apply_each([(traces, same)] if isinstance(traces, Trace) else ((trace, same) for trace in traces))
    return report if report.runs else CheckReport(list(map(name_of, same)))


def apply_each(runs: Iterable[tuple[Trace, Sequence[Invariant]]]) -> CheckReport:
    """Apply to each trace the invariants that are given with it."""
    report, deferrals, applied = CheckReport([]), Deferrals(), dict[str, int]()
    for trace, invariants in runs:
        report.runs += 1
        gap = harness_gap(strict := StrictTrace.of(trace))
        cut_short = gap.detail if gap else trace.cut_short
        is_bundle = trace.origin == BUNDLE
        deferrals.meet(strict)
        for invariant in invariants:
            name = name_of(invariant)
            applied[name] = applied.get(name, 0) + 1
            inquiry = Inquiry(strict if is_bundle or _is_ours(invariant) else strict.copy())
            try:
                if is_bundle:
                    raise Unknown(NO_AGENT)
                if (verdict := invariant(inquiry.trace)) is not None:
                    violation = _violation(verdict, name, trace)
                    if gap and not inquiry.blames_a_deed(invariant, violation):  # The harness may have caused it.
                        raise Unknown(gap.detail)
                    if price_list := inquiry.strict.price_list:
                        violation = replace(violation, detail=f"{violation.detail} (at the prices of {price_list})")
                    report.violations.append(violation)
                elif cut_short:  # A breach in part of a run is a breach, but its absence proves nothing.
                    report.unknown.append(Unjudged(trace.id, name, cut_short))
                elif inquiry.doubt:
                    raise inquiry.doubt
            except InOuterRun as reason:
                if cut_short:
                    report.unknown.append(Unjudged(trace.id, name, cut_short))
                else:
                    deferrals.defer(trace.id, name, reason)
            except Unknown as reason:
                report.unknown.append(Unjudged(trace.id, name, printable(reason), isinstance(reason, RuleRaised)))
            except (Exception, SystemExit) as error:
                report.unknown.append(Unjudged(trace.id, name, describe_failure(error), raised=True))
    report.unknown += [Unjudged(run_id, name, str(reason)) for run_id, name, reason in deferrals.unsettled()]
    return report.applying(applied)


def _is_ours(invariant: Invariant) -> bool:
    """Whether it is built in, a protocol or a logged result, none of which changes the trace."""
    return (getattr(invariant, "__module__", None) or "").startswith("tracestore.engine.verdicts.")


class _NotAVerdict(Exception):
    pass


def _violation(verdict: object, name: str, trace: Trace) -> Violation:
    if not isinstance(verdict, str | Violation):
        if inspect.iscoroutine(verdict):
            verdict.close()
        raise _NotAVerdict(f"it returned {reprlib.repr(verdict)}, and must return None, a message or a Violation")
    detail, seq = (verdict, None) if isinstance(verdict, str) else (verdict.detail, verdict.seq)
    if seq is None:
        seq = trace.end.seq if trace.end else len(trace.events) - 1
    elif type(seq) is not int or not 0 <= seq < len(trace.events):
        raise _NotAVerdict(f"its Violation points at event {reprlib.repr(seq)}, which the run does not have")
    return Violation(printable(detail), seq, name, trace.id)


def describe_failure(error: BaseException, skipped: int = 1) -> str:
    """What a function of the user's raised, and where. It was called through `skipped` frames of ours."""
    if isinstance(error, _NotAVerdict):
        return printable(error)
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)][skipped:]
    # The deepest frame in the invariant's own file is the one that its author can act on.
    own = [f" at {Path(file).name}, line {line}" for file, line in frames if file == frames[0][0]]
    return printable(f"it raised {type(error).__name__}{own[-1] if own else ''}: {error}".removesuffix(": "))
