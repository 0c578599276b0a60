"""A campaign at a glance."""

from tracestore import Violation
from tracestore.engine.analysis.overview import Overview, newest_tallies
from tracestore.engine.verdicts.rules import Rules


def test_every_part_comes_from_one_judgement_of_each_run(store):
    judged = []

    def says_yes(trace):
        judged.append(trace.id)
        return None if trace.output == "yes" else Violation("it said no")

    for scenario, answer in [("steady", "yes"), ("steady", "yes"), ("flaky", "yes"), ("flaky", "no")]:
        with store.run("clerk", campaign="c", scenario_id=scenario) as run:
            run.output(answer)
    rules = Rules.of(invariants=[says_yes])
    overview = Overview(store, store.selection(campaign="c"), rules)
    assert [(row.scenario, row.passed, len(row.outcomes)) for row in overview.grid] == [
        ("flaky", 1, 2),
        ("steady", 2, 2),
    ]
    assert overview.agents == {"clerk": {True: 3, False: 1}}
    assert (overview.summary.failures, overview.headline_k, overview.scores) == (1, "2", None)
    assert [(one.run_id, runs) for one, runs in overview.broken] == [(run.id, 1)]
    assert [(flaky.scenario_id, found.b) for flaky, found in overview.partings] == [("flaky", run.id)]
    assert (overview.failed_examples(events_max=3), overview.failed_examples(events_max=2)) == ([run.id], [])
    assert sorted(judged) == sorted(store.select())
    assert newest_tallies(store, rules) == {("c", "recorded"): {True: 3, False: 1}}
