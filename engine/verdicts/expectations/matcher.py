"""Which scenarios of a suite apply to a run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from tracestore.engine.verdicts.expectations.definition import Expectations
from tracestore.traces import Trace
from tracestore.traces.conversation import Conversation
from tracestore.values import to_text


class Matcher:
    """Finds the scenario of a run's name or else its prompt, and those whose `applies_to` covers it."""

    def __init__(self, scenarios: Sequence[Expectations]) -> None:
        self._by_name = {one.name: one for one in scenarios}
        self._by_prompt = defaultdict[str, list[Expectations]](list)
        for one in scenarios:
            for turn in one.turns[:1]:
                self._by_prompt[turn.strip()].append(one)
        patterns = [(one, pattern) for one in scenarios for pattern in one.applies_to]
        self._general = lru_cache(4096)(
            lambda name: list({one.name: one for one, pattern in patterns if fnmatchcase(name, pattern)}.values())
        )

    def __call__(self, trace: Trace, *, by_prompt: bool) -> tuple[Expectations, ...]:
        name = trace.scenario_id or ""
        found = [self._by_name[name]] if name in self._by_name else []
        if not found and self._by_prompt and by_prompt:
            found = next(filter(None, map(self._by_prompt.get, _openings(trace))), [])
        return (*found, *(one for one in self._general(name) if not any(one is other for other in found)))


def _openings(trace: Trace) -> Iterator[str]:
    """The run's task, and the user's first turn. They differ where the task is a command line, or a part to play."""
    if trace.task:
        yield to_text(trace.stored.task).strip()
    yield from [said.text.strip() for said in Conversation(trace).asked if said.text.strip()][:1]
