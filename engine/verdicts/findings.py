"""`Finding`: something that was found at an event of a run."""

from typing import Self

import msgspec

from tracestore.traces import Violation

LAYERS = ("outcome", "trajectory", "constraint", "robustness")
"""The layers of a scored scenario."""
INVARIANT = "invariant"
SCENARIO = "meets_its_scenario"
"""The name that a scenario's expectations have among invariants."""


class Finding(msgspec.Struct, frozen=True, gc=False):
    """A missed expectation, a broken invariant, or any other fact that a report points at."""

    detail: str
    seq: int | None = None
    """The event that shows it, if one does."""
    check: str = ""
    """What was not met: a scenario's field, or the name of a policy or an invariant. Empty for a plain fact."""
    layer: str = ""
    """Where it comes from: one of `LAYERS`, `invariant`, `score`, `label`, or a word such as `fault`."""

    @classmethod
    def of(cls, violation: Violation) -> Self:
        """The finding for what an invariant returned."""
        return cls(violation.detail, violation.seq, violation.invariant, INVARIANT)

    @property
    def text(self) -> str:
        return f"{self.check}: {self.detail}" if self.check else self.detail

    @property
    def rule(self) -> str:
        """The name of the rule that it fails."""
        return SCENARIO if self.layer in LAYERS else self.check or self.layer

    @property
    def kind(self) -> str:
        """`miss` for a scenario's expectation, `violation` for an invariant, and otherwise its layer."""
        if self.layer in LAYERS:
            return "miss"
        return "violation" if self.layer == INVARIANT else self.layer
