"""Diff two runs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple

from tracestore.arguments import VolatileRule, as_list
from tracestore.engine.diffs.alignment import Key, Pair, align
from tracestore.engine.diffs.cases import BranchDifferences, BundleRun, CaseDifferences, compare_cases
from tracestore.engine.diffs.concurrency import in_order_of
from tracestore.engine.diffs.edit_finder import EditFinder
from tracestore.engine.diffs.edits import Edit
from tracestore.engine.diffs.files import FileDifference, compare_files
from tracestore.engine.diffs.steps import Step, nesting_tools, served_tools, steps_of
from tracestore.engine.diffs.volatile import Mask
from tracestore.errors import InputError, short_id
from tracestore.traces import Trace
from tracestore.traces.gaps import UNRECORDED
from tracestore.traces.stream import BUNDLE
from tracestore.values import canonical


def _call(step: Step) -> tuple[str, bytes] | None:
    return (step.name, canonical(step.facts.get("args"))) if step.kind == "tool" else None


_whole = attrgetter("key")
_named = attrgetter("kind", "name")

# Actions go before wording, since real models word everything differently and the same actions are what lines up.
_KEYS: list[Key[Step]] = [
    _whole,
    lambda step: step.key if step.is_action else None,
    _call,
    lambda step: _named(step) if step.is_action else None,
    _whole,
    lambda step: step.kind if step.kind == "tool" else None,
    _named,
]
_TWIN_KEYS: list[Key[Step]] = [_whole, _call, _named, lambda step: step.kind == "tool" or None]


class StepPlace(NamedTuple):
    """Where a step is in its run: the event that edits name, and those at which it starts and ends."""

    seq: int
    starts: int
    ends: int


@dataclass(frozen=True)
class Diff:
    """How two runs differ. `a` and `b` are their ids."""

    a: str
    b: str
    edits: list[Edit]
    first_action: Edit | None
    """Where the runs' actions first differ: in tool, arguments, result, fault or ending."""
    actions_shared: int
    """How many actions came before that."""
    unknown: list[str]
    """Why the runs may differ in ways that the log does not show."""
    aligned: list[Pair[StepPlace]] = field(default_factory=list, repr=False, compare=False)
    """Every step, beside the other run's if that has one for it."""
    files: list[FileDifference] = field(default_factory=list)
    """The paths that the runs changed differently."""
    commits: tuple[list[str], list[str]] | None = None
    """The subjects of each run's new commits, if they differ."""
    unknown_in_words: list[str] = field(default_factory=list, repr=False, compare=False)
    """The reasons in `unknown` that can hide no action."""
    cases: CaseDifferences | None = None
    branches: BranchDifferences | None = None
    """Only two runs of test bundles have these, and they have nothing else."""

    @property
    def differs(self) -> bool:
        if self.cases and self.branches:  # Equal cases cover equal branches.
            return bool(self.cases.only_a or self.cases.only_b or self.cases.changed or not self.branches.same_universe)
        return bool(self.edits or self.files or self.commits)

    @property
    def identical(self) -> bool | None:
        """Whether the runs did the same. None if no difference was seen, but the log may not show every one."""
        if self.differs:
            return False
        return None if self.unknown else True

    @property
    def first(self) -> Edit | None:
        """The first difference. It is where to start looking, and need not be the root cause."""
        return self.edits[0] if self.edits else None

    def actions_only(self) -> "Diff":
        """The same diff without differences of wording."""
        edits = [edit for edit in self.edits if edit.is_action] if self.first_action else []
        return replace(self, edits=edits, unknown=[one for one in self.unknown if one not in self.unknown_in_words])

    def to_json(self) -> dict[str, Any]:
        return {
            "a": self.a,
            "b": self.b,
            "identical": self.identical,
            "first": self.first and self.first.to_json(),
            "first_action": self.first_action and self.first_action.to_json(),
            "edits": [edit.to_json() for edit in self.edits],
            "files": [one.to_json() for one in self.files],
            "commits": self.commits and dict(zip("ab", self.commits, strict=True)),
            **({"cases": self.cases, "branches": self.branches} if self.cases else {}),
            "unknown": [{"reason": reason} for reason in self.unknown],
        }


def diff(a: Trace, b: Trace, *, volatile: Iterable[VolatileRule] = ()) -> Diff:
    """Compare what two runs did. Ids, times, token counts, scores and `volatile` fields or patterns are ignored."""
    a, b = a.stored, b.stored
    rules = as_list(volatile)
    if a.origin == b.origin == BUNDLE:
        return diff_bundles(BundleRun(a.events), BundleRun(b.events), volatile=rules)
    if BUNDLE in (a.origin, b.origin):
        bundle = short_id(a.id if a.origin == BUNDLE else b.id)
        raise InputError(f"{bundle} is the run of a test bundle, so it can be compared only with another")
    masks, a_nesting, b_nesting = (Mask(rules), Mask(rules)), nesting_tools(a), nesting_tools(b)
    opaque = (a_nesting - b_nesting) & served_tools(b) | (b_nesting - a_nesting) & served_tools(a)
    nesting = (a_nesting | b_nesting) - opaque
    a_steps = steps_of(a, b, masks[0], nesting, opaque)
    b_steps = in_order_of(a_steps, steps_of(b, a, masks[1], nesting, opaque), _TWIN_KEYS)
    a_steps = in_order_of(b_steps, a_steps, _TWIN_KEYS)  # For steps that only A was free to move.

    shared: list[tuple[Step, Step]] = []
    parting = None
    # Each list ends with its run's ending, so the shorter one never runs out unnoticed.
    for x, y in zip(*([step for step in steps if step.is_action] for steps in (a_steps, b_steps)), strict=False):
        if x.key != y.key:
            parting = (x, y)
            break
        shared.append((x, y))

    pairs = _pairs(a_steps, b_steps, shared)
    finder = EditFinder(pairs, masks)
    first_action = finder.first_action(*parting) if parting else None
    in_files = compare_files(a, b, rules)
    unknown = [*_doubts(a, b, "tool_calls", "files"), *in_files.unknown]
    in_words = [one for one in _doubts(a, b, "model_calls", "text") if one not in unknown]
    if not parting and any(
        edit.a.get("calls") != edit.b.get("calls") for edit in finder.edits if edit.a_step == "model"
    ):
        unknown.append("The models asked for different tool calls, which were not recorded as made")
    return Diff(
        a=a.id,
        b=b.id,
        edits=finder.edits,
        first_action=first_action,
        actions_shared=len(shared),
        unknown=unknown + in_words,
        aligned=[(_place(x), _place(y)) for x, y in pairs],
        files=in_files.files,
        commits=in_files.commits,
        unknown_in_words=in_words,
    )


def diff_bundles(a: BundleRun, b: BundleRun, *, volatile: Iterable[VolatileRule] = ()) -> Diff:
    """`diff` for two runs of test bundles, which need not fit a `Trace`."""
    cases, branches, unknown = compare_cases(a, b, Mask(volatile))
    return Diff(a.start.run_id, b.start.run_id, [], None, 0, unknown, cases=cases, branches=branches)


def _doubts(a: Trace, b: Trace, *things: str) -> Iterator[str]:
    """Why either run may hold more of these than its log shows. Imported runs are compared on what their source has."""
    for name, trace in (("A", a), ("B", b)):
        if trace.cut_short:
            yield f"{name}: {trace.cut_short}"
        elif gap := trace.hiding(*things, but=UNRECORDED):
            yield f"{name}: {gap.detail}"


def _place(step: Step | None) -> StepPlace | None:
    return None if step is None else StepPlace(step.seq, step.starts, step.ends)


def _pairs(a: list[Step], b: list[Step], shared: list[tuple[Step, Step]]) -> list[Pair[Step]]:
    """Align the steps. The actions that both runs start with are paired, unless that more than doubles the edits."""
    free = [(a[0], b[0]), *align(a[1:-1], b[1:-1], _KEYS), (a[-1], b[-1])]
    partners = dict(free)
    if all(partners[x] is y for x, y in shared):
        return free
    a_places, b_places = ({step: place for place, step in enumerate(steps)} for steps in (a, b))
    pinned: list[Pair[Step]] = [(a[0], b[0])]
    i = j = 0
    for x, y in dict.fromkeys([*shared, (a[-1], b[-1])]):
        pinned += [*align(a[i + 1 : a_places[x]], b[j + 1 : b_places[y]], _KEYS), (x, y)]
        i, j = a_places[x], b_places[y]
    pinned_edits, free_edits = (sum(not (x and y and x.key == y.key) for x, y in pairs) for pairs in (pinned, free))
    return free if pinned_edits > 2 * free_edits else pinned
