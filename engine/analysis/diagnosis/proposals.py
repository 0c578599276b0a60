"""From a triaged failure to a change that is worth trying."""

from collections.abc import Callable

import msgspec

from tracestore.engine.analysis.diagnosis.causes import Cause, category_of
from tracestore.engine.analysis.diagnosis.failure import Failure
from tracestore.engine.scenarios.setting import given_to, setting_of
from tracestore.engine.support.text import exact
from tracestore.engine.verdicts.expectations.suite import STARTER, is_suite, suite_path
from tracestore.errors import short_id
from tracestore.traces import Trace

_REPEATS = "10"


class ProposedChange(msgspec.Struct, frozen=True):
    """A change to the agent that may prevent a failure."""

    target: str
    """What to change, such as `system prompt`."""
    change: str
    """The text to add to it, or the value to give it."""
    command: list[str] = []
    """What tries it, once it is made. If an optimiser gives none, triage fills it in."""


Optimiser = Callable[[Cause, Failure], ProposedChange | None]


def propose(cause: Cause, failure: Failure) -> ProposedChange | None:
    """The default optimiser. It asks no model."""
    if advice := category_of(cause).advice:
        return ProposedChange("system prompt", advice.format(tool=cause.tool or "a tool"))
    if cause.category == "wrong_tool" and cause.tool and failure.expected and failure.expected.turns:
        is_needed = not any(cause.tool in one.tool for one in failure.expected.forbidden_calls)
        use = "Use this" if is_needed else "Do not use this"
        return ProposedChange(f"description of {cause.tool}", f'{use} for requests like "{failure.expected.turns[-1]}"')
    if cause.category == "sampler_variance":
        settings = [sorted(one.sampling.items()) for one in failure.siblings if one.passed and one.sampling]
        coolest = min(settings, default=[("temperature", 0.0)])
        return ProposedChange("sampling settings", ", ".join(f"{name} {exact(value)}" for name, value in coolest))
    return None


def trial_command(trace: Trace) -> list[str]:
    """The command that runs the agent on this failure again, or else drafts a scenario from it."""
    if given := given_to(trace):
        setting = setting_of(given)
        if setting.suite is None:
            return ["tracestore", "repro", short_id(trace.id), "--repeats", _REPEATS]
        target = STARTER if setting.target == str(suite_path(STARTER)) else setting.located(setting.target)
        if is_suite(target):
            runtime = ["--runtime", setting.suite.runtime] if setting.suite.runtime else []
            chosen = ["--name", str(trace.scenario_id), "--repeats", _REPEATS]
            command = ["--", *setting.command] if setting.command else []
            return ["tracestore", "run", target, *runtime, *chosen, *command]
    elif trace.command:
        return ["tracestore", "replay", short_id(trace.id), "--live-model"]
    return ["tracestore", "scenario", short_id(trace.id)]
