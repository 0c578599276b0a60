"""Scenarios as pytest tests."""

import shlex
from collections.abc import Callable, Sequence
from typing import Any

import tracestore
from tracestore.arguments import StrPath
from tracestore.engine.campaigns.runtimes.suite_run import run_scenarios
from tracestore.engine.verdicts.expectations.suite import Suite, load_scenarios
from tracestore.errors import short_id


def scenario_tests(
    suite: Suite,
    runtime: Any = None,
    *,
    names: Sequence[str] = (),
    tags: Sequence[str] = (),
    store: StrPath | None = None,
    **options: Any,
) -> Callable[..., None]:
    """A test with a case for each scenario: give it a name that starts with `test_`.

    With no `runtime` or `command`, the fixture `runtime` gives one. `options` are those of `run_scenarios`.
    """
    import glob

    import pytest

    scenarios = load_scenarios(suite, names=names, tags=tags)
    source = suite if isinstance(suite, str) or hasattr(suite, "__fspath__") else scenarios

    def test(scenario: str, request: pytest.FixtureRequest) -> None:
        chosen = request.getfixturevalue("runtime") if runtime is None and not options.get("command") else runtime
        with tracestore.open(store) as opened:
            report = run_scenarios(opened, source, chosen, names=[glob.escape(scenario)], **options)
        for one in report.scenarios:
            if not one.ok:
                run = next(run for run in one.runs if run.reason == one.reason)
                look = shlex.join(["tracestore", "show", short_id(run.run_id), "--store", str(opened.path)])
                passed = f"{one.passes.passed} of {len(one.runs)} runs passed"
                pytest.fail(f"{one.verdict}, {passed}: {one.reason}\n{look}", pytrace=False)

    return pytest.mark.parametrize("scenario", [one.name for one in scenarios])(test)
