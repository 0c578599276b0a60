"""What `explain` gives."""

from typing import Any, Literal

import msgspec

from tracestore.engine.analysis.diagnosis.causes import Kind
from tracestore.engine.verdicts.findings import Finding


class Counterfactual(msgspec.Struct, frozen=True):
    """A change that might have saved the run."""

    change: str
    """The change, in words."""
    edit: Literal["approve", "answer", "ask_again", "double_budget"] | None = None
    """The change as a fork would make it. None for a change to the agent itself."""
    seq: int | None = None
    tool: str | None = None
    provider_id: str | None = None


class Reason(msgspec.Struct, frozen=True):
    """A cause in words, with the events that show it."""

    kind: Kind
    cause: str
    evidence: list[Finding]
    counterfactual: Counterfactual
    is_lead: bool = False
    """It happened, but nothing ties it to the failure."""


class Stated(msgspec.Struct, frozen=True):
    """What the run's source says of its own failure. Nothing here is checked."""

    seq: int
    kind: str
    cause: str
    evidence: list[str]
    counterfactual: Any


class CounterfactualResult(msgspec.Struct, frozen=True):
    """What came of the first reason's counterfactual."""

    status: Literal["untested", "confirmed", "refuted", "inconclusive"]
    detail: str
    can_run: bool = False
    """It is untested only because no test was asked for."""
    run_id: str | None = None
    """The fork."""
    judged_by: str | None = None
    result_from: str | None = None
    """Where the changed call's result came from."""
    terminal_reason: str | None = None
    output: Any = None
    output_changed: bool | None = None


class Explanation(msgspec.Struct):
    """Why one run failed."""

    run_id: str
    failed: bool | None
    """Whether the run failed. None if it could not be judged."""
    basis: str
    """What decided that, or why nothing could."""
    failed_on: list[Finding]
    """The score, the expectations or the invariants."""
    kind: str | None
    """The first reason's kind, or else the stated one. None if the run passed, or if nothing tells."""
    reasons: list[Reason]
    """The reasons, the most telling first. For a run that passed, the calls that were blocked and never made good."""
    stated: Stated | None
    test: CounterfactualResult | None = None
    troubled_children: list[str] = []
    """Runs inside this one that failed, or had a call blocked."""
    passed_by: str | None = None
    """For a run that passed, what it was judged by, in words."""
    observed: list[Finding] = []
    """If it failed its test and only leads say why: the files that it changed, and its last failed tool call."""
    notes: list[str] = []
