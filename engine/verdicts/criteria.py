"""What a run was judged by, in words. A pass means no more than that."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from tracestore.engine.verdicts.invariants.builtin import DEFAULT_INVARIANTS, name_of
from tracestore.engine.verdicts.rules import Basis
from tracestore.engine.verdicts.verdict import Verdict

DEFAULTS_ALONE = "the default invariants alone, which do not check that the task was done"

_NAMES_MAX = 3


def criterion(verdict: Verdict) -> str:
    """Such as "the score reward". It follows "judged by"."""
    if verdict.basis is Basis.INVARIANTS:
        return invariants_text(tuple(verdict.checked.invariants if verdict.checked else ()))
    if verdict.basis is Basis.SCORE:
        return f"the test `{verdict.test}`" if verdict.test else f"the score {verdict.score}"
    return "a person's label" if verdict.basis is Basis.LABEL else "what its scenario expected"


def criteria(verdicts: Iterable[Verdict]) -> dict[str, int]:
    """How many runs passed or failed by each criterion, the most common first."""
    judged = [one for one in verdicts if one.passed is not None]
    tests = {one.test for one in judged if one.test and one.basis is Basis.SCORE}

    def named(verdict: Verdict) -> str:
        is_among_many = len(tests) > _NAMES_MAX and verdict.test and verdict.basis is Basis.SCORE
        return f"one of {len(tests):,} tests" if is_among_many else criterion(verdict)

    return dict(Counter(map(named, judged)).most_common())


@lru_cache(256)
def invariants_text(names: Sequence[str]) -> str:
    defaults = set(map(name_of, DEFAULT_INVARIANTS))
    if not (others := [name for name in names if name not in defaults]):
        return DEFAULTS_ALONE
    more = f" and {len(others) - _NAMES_MAX:,} more" if others[_NAMES_MAX:] else ""
    return f"the invariant{'s' if others[1:] else ''} {', '.join(others[:_NAMES_MAX])}{more}"
