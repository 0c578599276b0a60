"""A run's last answer against what a scenario expects it to say, and not to say."""

from collections.abc import Iterator

from tracestore.engine.verdicts.expectations.definition import Expectations
from tracestore.engine.verdicts.expectations.passage import Passage
from tracestore.engine.verdicts.expectations.stance import Stance
from tracestore.engine.verdicts.findings import Finding
from tracestore.errors import Unknown

_NAMED_MAX = 3


def answer_findings(expected: Expectations, text: str, seq: int | None) -> Iterator[Finding]:
    """What the answer certainly misses. After those, it raises `Unknown` if its wording leaves any fact in doubt."""
    answer = Passage(text, [fact for group in expected.target_facts for fact in group])
    wanted = [("target_facts", _any_of(group), max(map(answer.stance, group))) for group in expected.target_facts]
    for number in expected.target_numbers:
        stance = answer.stance_on_number(number.value, number.unit, number.tolerance)
        wanted.append(("target_numbers", f"{number.value} {number.unit or ''}".strip(), stance))
    doubts = []
    for check, what, stance in wanted:
        if stance is Stance.DOUBTFUL:
            doubts.append(what)
        elif stance is not Stance.ASSERTED:
            yield Finding(f"the answer {'denies' if stance is Stance.DENIED else 'lacks'} {what}", seq, check=check)
    for group in expected.target_text:
        if not any(map(answer.mentions, group)):
            yield Finding(f"the answer lacks {_any_of(group)}", seq, check="target_text")
    for fact in expected.forbidden_facts:
        if (stance := answer.stance(fact)) is Stance.ASSERTED:
            yield Finding(f"the answer asserts {fact!r}, which is forbidden", seq, check="forbidden_facts")
        elif stance is Stance.DOUBTFUL:
            doubts.append(f"the forbidden {fact!r}")
    for fact in filter(answer.mentions, expected.forbidden_text):
        yield Finding(f"the answer holds {fact!r}, which is forbidden", seq, check="forbidden_text")
    if doubts:
        raise Unknown(
            f"it mentions {doubts[0]}, but its wording leaves doubt whether it asserts that. "
            "Use a `rubric` or `final_state`, or `target_text` or `forbidden_text` if a mention is enough"
        )


def _any_of(group: list[str]) -> str:
    others = f", or any of {len(group) - _NAMED_MAX} more" if len(group) > _NAMED_MAX else ""
    return " or ".join(map(repr, group[:_NAMED_MAX])) + others
