"""Explain one run, and test the explanation with a fork."""

from collections.abc import Iterable, Sequence
from typing import Any

from tracestore.arguments import StrPath, VolatileRule, as_list
from tracestore.engine.analysis.diagnosis.explain import explain_run
from tracestore.engine.analysis.diagnosis.explanation import Explanation
from tracestore.engine.campaigns.rules import rules_of
from tracestore.engine.experiments.counterfactual import try_counterfactual
from tracestore.engine.experiments.experiment import Announce, silent
from tracestore.engine.running.replay.permissions import Permissions, SandboxOptions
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
    announce: Announce = silent,
) -> Explanation:
    """Why a run failed. With `test`, a fork tries the first reason's counterfactual, under the later options."""
    trace = store.trace(run)
    rules, chosen, notes = _rules_or_defaults(trace, spec, invariants)
    found = explain_run(store, trace, chosen, rules.classifiers, score)
    found.notes = notes
    if found.reasons:
        permissions = Permissions(
            allow=as_list(allow),
            live_tools=live_tools,
            network=as_list(network),
            sandbox=SandboxOptions(sandbox),
            volatile=[*rules.volatile, *as_list(volatile)],
            max_live_calls=max_live_calls,
            deadline_s=deadline_s,
        )
        found.test = try_counterfactual(
            store,
            trace,
            found.reasons[0].counterfactual,
            chosen,
            permissions,
            command=command,
            result=[] if result is _NO_RESULT else [result],
            is_dry_run=not test,
            announce=announce,
        )
    return found


def _rules_or_defaults(
    trace: Trace, spec: StrPath | None, names: Sequence[str]
) -> tuple[Spec, Sequence[Invariant], list[str]]:
    """The run's rules. If its target is gone or a stranger's, they are the default ones, with a note that says so."""
    try:
        rules, invariants = rules_of(trace, None if spec is None else str(spec), names)
        # A scenario's expectations are weighed apart, since they may assume a fault that a fork takes away.
        return rules, [one for one in invariants if name_of(one) != "meets_its_scenario"], []
    except InputError as error:
        if spec is not None:
            raise
        rules = load_spec(None)
        return rules, rules.choose(names), [f"its campaign's invariants were not used: {error}"]
