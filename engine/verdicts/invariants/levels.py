"""Necessity levels: how much a task needs a model, and so how its proposals are verified."""

from typing import Literal, NamedTuple

from tracestore.engine.support.text import exact
from tracestore.recording.grounds import Grounds

METHODS = ("deterministic", "posterior_consistency", "semantic_audit", "user_confirmation")

_CONFIDENT = 0.7
_SURE = 0.9
_REFERENCE_MIN = 0.8


class Objection(NamedTuple):
    """Why a proposal fails its level, and what follows."""

    then: Literal["refer", "hold", "reject"]
    """`hold` needs a reviewer's yes. `refer` goes to a reviewer if there is one, and passes if not."""
    why: str


def verify(level: int, grounds: Grounds, *, model_used: bool) -> Objection | None:
    """The objection to a proposal with these grounds at this level, if there is one."""
    if level == 0:
        is_used = model_used or grounds.model_used
        return Objection("reject", "a model was used, and level 0 allows none") if is_used else None
    return (_belief, _interpretation, _intent)[level - 1](grounds)


def _unsure(grounds: Grounds, least: float) -> str | None:
    if grounds.confidence is not None and grounds.confidence < least:
        return f"its confidence is {exact(grounds.confidence)}, below {least}"
    return None


def _belief(grounds: Grounds) -> Objection | None:
    for claim, refutations in grounds.hypotheses.items():
        if seen := [one for one in refutations if one in grounds.observations]:
            return Objection("reject", f"the hypothesis {claim!r} is refuted by the observation {seen[0]!r}")
    return Objection("hold", why) if (why := _unsure(grounds, _CONFIDENT)) else None


def _interpretation(grounds: Grounds) -> Objection | None:
    def assumed(impact: str) -> str | None:
        claims = (claim for claim, harm in grounds.assumptions.items() if harm == impact)
        return next((f"it rests on the {impact} assumption {claim!r}" for claim in claims), None)

    if why := _unsure(grounds, _CONFIDENT) or assumed("critical"):
        return Objection("hold", why)
    unvalidated = "its interpretation is not validated" if grounds.validated is False else None
    return Objection("refer", why) if (why := _unsure(grounds, _SURE) or assumed("medium") or unvalidated) else None


def _intent(grounds: Grounds) -> Objection | None:
    if grounds.confirmed is not None:
        return None if grounds.confirmed else Objection("reject", "the user refused to confirm it")
    if grounds.confirmation in ("active", "critical"):
        return Objection("hold", f"the user's {grounds.confirmation} confirmation is still open")
    if not grounds.intent:
        return Objection("hold", "it does not say what the user is taken to mean")
    if grounds.unresolved:
        return Objection("hold", f"the ambiguity {grounds.unresolved[0]!r} is unresolved")
    for phrase, sureness in grounds.references.items():
        if sureness < _REFERENCE_MIN:
            return Objection("hold", f"the reference {phrase!r} is only {exact(sureness)} sure, below {_REFERENCE_MIN}")
    return None
