"""Run a scenario again: one that a run had, or the one that a seed gives."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tracestore.arguments import StrPath, as_list
from tracestore.engine.campaigns.jobs import Assignment, Job
from tracestore.engine.campaigns.preparation import Prepared, new_setting, prepare
from tracestore.engine.campaigns.target import load_target
from tracestore.engine.campaigns.workers import Worker
from tracestore.engine.running.sandbox.choice import for_running_again
from tracestore.engine.running.sandbox.settings import SandboxOptions
from tracestore.engine.scenarios.scenario import Scenario, from_plain, to_plain
from tracestore.engine.scenarios.setting import given_to, setting_of, trusted_setting
from tracestore.engine.verdicts.invariants.builtin import Invariant
from tracestore.engine.verdicts.invariants.check import CheckReport, check
from tracestore.engine.verdicts.spec import Spec, load_spec
from tracestore.errors import InputError, short_id
from tracestore.recording.surroundings import Reach
from tracestore.store import Store
from tracestore.traces import Trace


class Reproduction(msgspec.Struct):
    traces: list[Trace]
    checked: CheckReport


def prepare_again(
    store: Store,
    trace: Trace,
    target: StrPath | None,
    command: Sequence[str],
    spec: StrPath | None,
    deadline_s: float | None,
) -> tuple[Prepared, Scenario]:
    """As the run was made, but for what is given here. Only a `target` makes a stranger's run safe to run."""
    if (given := given_to(trace)) is None:
        raise InputError(
            f"the run {short_id(trace.id)} has no scenario, since it is from no campaign. "
            "To see which faults break it, try `tracestore probe`"
        )
    if target is None:
        setting = trusted_setting(given, "If you trust a copy of it, name that with --target")
        setting = replace(setting, command=list(command) or setting.command)
        setting = replace(setting, spec=str(Path(spec).absolute()), invariants=[]) if spec else setting
        setting = replace(setting, deadline_s=deadline_s or setting.deadline_s, search={})
    else:
        setting = new_setting(target, command, spec, bool(command and setting_of(given).proxied), deadline_s)
    prepared = prepare(store, setting, [str(trace.agent)])
    prepared.assignments[0] = replace(prepared.assignments[0], parent_run_id=trace.id, keeps_lines=True)
    try:
        return prepared, from_plain(given.scenario)
    except msgspec.ValidationError as error:
        raise InputError(f"the scenario of run {short_id(trace.id)} cannot be read: {error}") from None


def rules_of(trace: Trace, spec: str | None = None, names: Sequence[str] = ()) -> tuple[Spec, tuple[Invariant, ...]]:
    """The spec and the invariants that a run is held to: its campaign's, unless others are given."""
    if spec or (given := given_to(trace)) is None:
        return (rules := load_spec(spec)), rules.choose(names)
    setting = trusted_setting(given, "If you trust a copy of it, name that with --spec")
    rules = load_target(setting).spec
    return rules, rules.choose(names or setting.invariants)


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
    invariants: Sequence[str] = (),
    deadline_s: float | None = None,
    proxy: bool = False,
    sandbox: bool = True,
    network: Sequence[str] = (),
) -> Reproduction:
    """Run today's code, with the live model, on the scenario of `run`, or of `target` and `seed`.

    The command of a `run` is run in a sandbox.
    """
    if run is not None and seed is None:
        trace = store.trace(run)
        prepared, scenario = prepare_again(store, trace, target, command, spec, deadline_s)
        if agent and not prepared.assignments[0].setting.command:
            prepared.target.agents([agent])
        assignment: Assignment = replace(prepared.assignments[0], agent=agent or str(trace.agent))
        first_trial = trace.trial or 0
        if assignment.setting.command:
            confinement = for_running_again(store, [trace], Reach(as_list(network)), SandboxOptions(sandbox))
            # Its captured tools are live, as they were in the campaign.
            assignment = replace(assignment, confinement=replace(confinement, reach=Reach(as_list(network), ["*"])))
    elif run is None and target is not None and seed is not None and seed >= 0:
        prepared = prepare(store, new_setting(target, command, spec, proxy, deadline_s), [agent] if agent else [])
        if len(prepared.assignments) > 1:
            raise InputError(f"choose an agent with --agent: {', '.join(one.agent for one in prepared.assignments)}")
        assignment, scenario, first_trial = prepared.assignments[0], prepared.target.scenario(seed), 0
    else:
        raise InputError("give either a run, or a target and a --seed of 0 or more")
    rules = prepared.target.spec.choose(invariants or assignment.setting.invariants)
    jobs = [Job(None, first_trial + trial, scenario.seed, to_plain(scenario)) for trial in range(repeats)]
    with contextlib.closing(Worker(store.path)) as worker:
        outcomes = [worker.run(replace(assignment, keeps_lines=True), [job])[0] for job in jobs]
    traces = [Trace.from_lines(outcome.lines) for outcome in outcomes]
    return Reproduction(traces, check(traces, rules))
