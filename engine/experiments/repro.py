"""Run a scenario again: one that a run had, or the one that a seed gives."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from tracestore.arguments import StrPath, as_list
from tracestore.engine.campaigns.preparation import new_setting, prepare
from tracestore.engine.campaigns.rules import rules_to_run_again
from tracestore.engine.experiments.experiment import Announce, Experiment, Variation, silent
from tracestore.engine.experiments.scenario_runs import ScenarioRunner, prepare_again
from tracestore.engine.running.replay.interventions import OtherScenario
from tracestore.engine.running.replay.permissions import Permissions, SandboxOptions
from tracestore.engine.running.sandbox.choice import for_running_again
from tracestore.engine.running.sandbox.settings import Confinement
from tracestore.engine.scenarios.scenario import to_plain
from tracestore.engine.verdicts.invariants.check import CheckReport
from tracestore.engine.verdicts.judgement import rules_for
from tracestore.engine.verdicts.keeper import RuleKeeper
from tracestore.engine.verdicts.rules import Invariants, Rules
from tracestore.engine.verdicts.verdict import Verdict, as_check
from tracestore.errors import InputError
from tracestore.recording.surroundings import Reach
from tracestore.store import Store
from tracestore.traces import Trace

if TYPE_CHECKING:
    from tracestore.engine.verdicts.expectations.suite import Suite


class Reproduction(msgspec.Struct):
    """The runs that `repro` made, in the order of their trials, and their verdicts."""

    traces: list[Trace]
    checked: CheckReport
    """All that the verdicts found, as one report."""
    verdicts: list[Verdict]


def repro(
    store: Store,
    run: str | None = None,
    *,
    target: StrPath | None = None,
    seed: int | None = None,
    agent: str | None = None,
    command: Sequence[str] = (),
    repeats: int = 1,
    spec: StrPath | None = None,
    invariants: Invariants = (),
    suite: "Suite | None" = None,
    score: str | None = None,
    deadline_s: float | None = None,
    proxy: bool = False,
    sandbox: bool = True,
    network: Sequence[str] = (),
    parallel: int = 1,
    announce: Announce = silent,
) -> Reproduction:
    """Run today's code, with the live model, on the scenario of `run`, or of `target` and `seed`.

    The command of a `run` is run in a sandbox.
    """
    # The scenario's captured tools are live, as they were in the campaign.
    permissions = Permissions(live_tools=True, network=as_list(network), sandbox=SandboxOptions(sandbox))
    if run is not None and seed is None:
        parent = store.trace(run)
        prepared, scenario = prepare_again(store, parent, target, command, spec, deadline_s)
        assignment = replace(prepared.assignments[0], agent=agent or str(parent.agent))
        if assignment.setting.command:
            assignment = replace(assignment, confinement=_confinement(store, parent, permissions))
        elif agent:
            prepared.target.agents([agent])
        first_trial = parent.trial or 0
    elif run is None and target is not None and seed is not None and seed >= 0:
        prepared = prepare(store, new_setting(target, command, spec, proxy, deadline_s), [agent] if agent else [])
        if len(prepared.assignments) > 1:
            raise InputError(f"choose an agent with --agent: {', '.join(one.agent for one in prepared.assignments)}")
        parent, first_trial = None, 0
        assignment, scenario = prepared.assignments[0], prepared.target.scenario(seed)
    else:
        raise InputError("give either a run, or a target and a --seed of 0 or more")
    rules = prepared.target.rules(assignment.setting)
    if parent is None:
        rules = rules.beside(Rules.of(rules.spec, invariants, suite, score))
    else:
        rules = rules_to_run_again(
            parent, rules_for(store.selected([parent.id]), rules.spec, invariants, suite, score), rules
        )
    runner = ScenarioRunner(store, parent, assignment, scenario, permissions)
    same = OtherScenario(to_plain(scenario))
    variations = [Variation([same], first_trial + trial) for trial in range(repeats)]
    with Experiment(
        runner, RuleKeeper(rules, store.add_to).verdict, parallel=parallel, announce=announce
    ) as experiment:
        attempts = list(experiment.attempts(variations))
    verdicts = [attempt.verdict for attempt in attempts]
    return Reproduction([attempt.trace for attempt in attempts], as_check(verdicts), verdicts)


def _confinement(store: Store, parent: Trace, permissions: Permissions) -> Confinement:
    """A closed sandbox, from which captured tools may still connect."""
    confinement = for_running_again(store, [parent], Reach(list(permissions.network)), permissions.sandbox)
    return replace(confinement, reach=Reach(list(permissions.network), ["*"]))
