"""Explain one run."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tracestore.arguments import StrPath, VolatileRule, as_list
from tracestore.engine.analysis.diagnosis.explain import explain_run
from tracestore.engine.analysis.diagnosis.explanation import Explanation
from tracestore.engine.experiments.counterfactual import Leave, experiment
from tracestore.engine.experiments.repro import rules_of
from tracestore.engine.scenarios.setting import DEADLINE_S
from tracestore.engine.verdicts.invariants.builtin import Invariant, name_of
from tracestore.engine.verdicts.spec import Spec, load_spec
from tracestore.errors import InputError
from tracestore.store import Store
from tracestore.traces import Trace

_NO_RESULT: Any = object()


def explain(
    store: Store,
    run: str,
    command: Sequence[str] = (),
    *,
    spec: StrPath | None = None,
    invariants: Sequence[str] = (),
    score: str | None = None,
    test: bool = False,
    result: Any = _NO_RESULT,
    allow: Iterable[str] = (),
    live_tools: bool = False,
    network: Iterable[str] = (),
    sandbox: bool = True,
    max_live_calls: int | None = None,
    volatile: Iterable[VolatileRule] = (),
    deadline_s: float = DEADLINE_S,
    announce: Callable[[str], None] = lambda line: None,
) -> Explanation:
    """Why a run failed. With `test`, a fork tries the first reason's counterfactual, under the later options."""
    trace = store.trace(run)
    rules, chosen, notes = _rules_or_defaults(trace, spec, invariants)
    found = explain_run(store, trace, chosen, rules.classifiers, score)
    found.notes = notes
    if found.reasons:
        given, volatile = [] if result is _NO_RESULT else [result], [*rules.volatile, *as_list(volatile)]
        leave = Leave(
            command, given, as_list(allow), live_tools, max_live_calls, volatile, deadline_s, as_list(network), sandbox
        )
        found.test = experiment(
            store, trace, found.reasons[0].counterfactual, chosen, leave, announce if test else None
        )
    return found


def _rules_or_defaults(
    trace: Trace, spec: StrPath | None, names: Sequence[str]
) -> tuple[Spec, Sequence[Invariant], list[str]]:
    """A campaign's run can be explained without its target, which may be gone or a stranger's. A note says so."""
    try:
        rules, invariants = rules_of(trace, None if spec is None else str(spec), names)
        # A scenario's expectations are weighed apart, since they may assume a fault that a fork takes away.
        return rules, [one for one in invariants if name_of(one) != "meets_its_scenario"], []
    except InputError as error:
        if spec is not None:
            raise
        rules = load_spec(None)
        return rules, rules.choose(names), [f"its campaign's invariants were not used: {error}"]
