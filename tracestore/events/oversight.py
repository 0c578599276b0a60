"""What an agent asked to do, and what an authority said to it."""

from typing import Any

from tracestore.events.vocabulary import Event

ANSWERED = "answered"
"""The verdict on a question that asked for a value, and not for a yes or a no."""

APPLICATION = "the application"
"""Who answers a framework's question. The log cannot tell whom the program asked in its turn."""


class Proposal(Event, frozen=True, kw_only=True, tag="proposal"):
    """An action that waits for an authority."""

    proposal_id: str
    """Unique within the run."""
    call_id: str | None = None
    """The tool call that it holds up."""
    action: str
    """The tool, or the source's own name for what is intended."""
    args: Any = None
    """None if they are those of its call."""
    actor: str | None = None
    effect: str | None = None
    """The action's class under the policy, such as `read` or `destructive`."""
    confidence: float | None = None
    via: str | None = None
    """The agent's framework, if it was that which paused to ask."""
    question: Any = None
    provider_id: str | None = None
    """The model's id of the call that waits."""
    parent: str | None = None
    """The call inside which it was asked."""


class Decision(Event, frozen=True, kw_only=True, tag="decision"):
    """One answer to a proposal. A review is a `pending` one and those that follow, and the last counts."""

    proposal_id: str
    verdict: str
    """`pending` and `delegated` leave it open. `approved`, `rejected`, `aborted`, `retry`, `question` and `answered`
    settle it."""
    authority: str | None = None
    """The policy or the rule that is in charge."""
    method: str | None = None
    """How the authority verified the proposal."""
    by: str | None = None
    """The reviewer. None if the authority decided by itself."""
    to: str | None = None
    """To whom it was delegated."""
    by_agent: bool = False
    """The reviewer is no person."""
    timed_out: bool = False
    """Nobody answered in time."""
    note: str | None = None
    """Why, or what is asked."""
    args: Any = None
    """The arguments as the reviewer changed them."""
    answer: Any = None
    """The value that a framework's question was answered with."""
    latency_ms: float | None = None
    """How long the review took."""
    served_from: str | None = None
