"""What a model said of a run, when it was asked afterwards."""

from tracestore.events.vocabulary import Event


class Judged(Event, frozen=True, kw_only=True, tag="judged"):
    """A judge's answer about this run and one rubric. It comes after the run's end."""

    rubric: str
    question: str
    """A digest of all that the judge was sent. The answer counts only for that very question."""
    by: str
    answer: str
