"""Two runs of test bundles are compared by their cases and branches."""

import pytest
from builds import brittle_bundle, coverage_build
from hypothesis import given
from hypothesis import strategies as st

from run_making import made
from support import cli, cli_json
from tracestore import InputError, engine, events
from tracestore.events.branch_sets import RecentSets

BRANCHES = [f"p.c:{line}:0:0" for line in range(1, 5)]


def replayed(cases, *, branches=BRANCHES, inputs=True, status="ok", t_ms=0, **start):
    """`cases` maps an input to the bits of its branches. Ids are positions."""
    sets, digests = RecentSets(), {"cases_jsonl_sha256": repr((list(cases), t_ms))}
    logged = [events.BundleGiven(tool={}, program={}, cases=len(cases), digests=digests, setting={})]
    logged.append(events.Universe(branches=branches))
    for ordinal, (text, bits) in enumerate(cases.items()):
        new_set, base, flips = sets.pack(bits)
        logged += [new_set] if new_set else []
        facts = {"base": base, "flips": flips, "input": {"stdin": text} if inputs else None}
        logged.append(events.CaseRan(ordinal=ordinal, case_id=f"c{ordinal}", t_ms=t_ms, status=status, **facts))
    return made(logged, origin="bundle", **start)


CASES = st.dictionaries(st.sampled_from("abc"), st.integers(1, 15))


@given(CASES, CASES)
def test_replays_are_identical_only_if_each_input_covers_the_same(a, b):
    found = engine.diff(replayed(a), replayed(b))
    assert found.identical == (a == b)
    assert (len(found.cases.only_a), len(found.cases.only_b)) == (len(a.keys() - b.keys()), len(b.keys() - a.keys()))
    covered = [{key for n, key in enumerate(BRANCHES) for bits in one.values() if bits >> n & 1} for one in (a, b)]
    assert set(found.branches.only_a) == covered[0] - covered[1]
    assert found.branches.shared == len(covered[0] & covered[1])


def test_an_ending_a_time_or_another_build_is_a_difference():
    a = replayed({"x": 3})
    assert engine.diff(a, replayed({"x": 3}, status="timeout")).cases.changed[0].fields == {"status": ("ok", "timeout")}
    assert engine.diff(a, later := replayed({"x": 3}, t_ms=5)).differs
    assert engine.diff(a, later, volatile=["t_ms"]).identical
    rebuilt = engine.diff(a, replayed({"x": 6}, branches=["new.c:1:0:0", *BRANCHES]))
    assert (rebuilt.differs, rebuilt.cases.same, rebuilt.branches.same_universe) == (True, 1, False)


def test_what_the_log_does_not_show_is_no_match():
    assert engine.diff(replayed({"x": 1}, inputs=False), replayed({"x": 1})).identical
    assert engine.diff(replayed({"x": 1}, inputs=False), replayed({"y": 1})).identical is None
    assert engine.diff(replayed({"x": 1}), replayed({"x": 1}, ends=False)).identical is None
    for other, why in ((made(), "only with another"), (replayed({}, private=True), "sanitiser pass")):
        with pytest.raises(InputError, match=why):
            engine.diff(replayed({}), other)


@pytest.mark.slow
def test_the_command_names_the_cases_and_branches(store):
    build, _, _ = coverage_build("brittle"), brittle_bundle("rich", "z", "h"), brittle_bundle("poor", "z", "a")
    a, again, b = (engine.replay_bundle(store, name, build, workers=1) for name in ("rich", "rich", "poor"))
    assert "identical" in cli("diff", a.run_id, again.run_id).stdout
    found = cli_json("diff", a.run_id, b.run_id, status=1)
    assert (found["identical"], found["cases"]) == (False, {"only_a": ["h"], "only_b": ["a"], "changed": [], "same": 1})
    assert found["branches"]["only_a"] == sorted(set(a.covered()) - set(b.covered())) != []
    assert found["branches"]["only_a"][0] in cli("diff", a.run_id, b.run_id, status=1).stdout
