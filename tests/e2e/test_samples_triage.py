"""Triage of real failures, against the actions that tau-bench's authors expected, which triage is not shown."""

import pytest

from tracestore import engine


@pytest.mark.slow
def test_tau_bench(store, samples):
    store.import_files(samples / "tau-bench")
    report = engine.triage(store)
    assert report.failed == len(store.sql("SELECT * FROM scores WHERE name = 'reward' AND value < 1").fetchall())
    agreed = []
    for finding in report.findings:
        trace, cause = store.trace(finding.run_id), finding.cause
        wanted = [one["kwargs"] for one in trace.start.extra["info"]["task"]["actions"] if one["name"] == cause.tool]
        made = [call.args for call in trace.tool_calls if call.tool == cause.tool and call.ok]
        checks = {
            "extra_action": len(made) > len(wanted),
            "missing_action": len(made) < len(wanted),
            "wrong_arguments": any(args not in wanted for args in made),
        }
        agreed += [checks[cause.category]] if cause.category in checks else []
    print({group.category: len(group.findings) for group in report.groups}, f"{sum(agreed)} of {len(agreed)} agree")
    assert sum(agreed) >= 0.9 * len(agreed) > 0
