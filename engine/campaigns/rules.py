"""Which rules a run is checked against, given that a campaign's run names the target that holds its own."""

import contextlib
from collections.abc import Sequence

from tracestore.engine.scenarios.setting import given_to, trusted_setting
from tracestore.engine.verdicts.invariants.builtin import Invariant
from tracestore.engine.verdicts.spec import Spec, load_spec
from tracestore.errors import InputError
from tracestore.traces import Trace


def rules_of(trace: Trace, spec: str | None = None, names: Sequence[str] = ()) -> tuple[Spec, tuple[Invariant, ...]]:
    """The spec and the invariants for a run: its campaign's, unless others are given."""
    given = given_to(trace)
    if spec or given is None:
        rules = load_spec(spec)
        return rules, rules.choose(names)
    from tracestore.engine.campaigns.target import load_target  # A replay of a plain recording is spared this import.

    setting = trusted_setting(given, "If you trust a copy of it, name that with --spec")
    rules = load_target(setting).spec
    return rules, rules.choose(names or setting.invariants)


def invariants_for_replay(parent: Trace, spec: Spec) -> Sequence[Invariant]:
    """The invariants for a replay or a fork. With the default spec they are its parent's, if those can be loaded."""
    if spec == Spec():
        with contextlib.suppress(InputError):
            return rules_of(parent)[1]
    return spec.invariants
