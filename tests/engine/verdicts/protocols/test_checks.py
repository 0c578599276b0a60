"""The checks, against an oracle, a peer, and the cases that are easy to get wrong."""

import os
import random
from collections import Counter

import pytest
from process_oracle import Meaning, beyond, first_of, random_pair, rounds_to_tell_apart, strong_move, weak_move

from support import ROOT, python
from tracestore import InputError, Unknown, engine
from tracestore.engine import (
    LTS,
    TAU,
    TICK,
    StableFailure,
    StepStatus,
    check_equivalence,
    check_refinement,
    parse_process,
)

REFINEMENTS = ("traces", "failures", "failures-divergence")
EQUIVALENCES = ("traces", "failures", "strong", "weak")
LISTED = 5
"""The oracle lists traces up to this length, or to that of the longest counterexample."""


def pairs(count, seed):
    rng = random.Random(seed)
    return [random_pair(rng) for _ in range(count)]


def trace_of(result):
    return getattr(result.witness, "trace", result.witness)


def meanings(systems, results):
    length = max(LISTED, *(len(trace_of(result) or ()) for result in results))
    return [Meaning(edges, length) for edges in systems]


def expected_traces(check, model, first, second):
    if check == "deadlock":
        return first.deadlocks()
    if check == "divergence":
        return {trace for trace in first.divergences if TICK not in trace}
    return beyond(first, second, model) | (beyond(second, first, model) if check == "equiv" else set())


@pytest.mark.slow
def test_every_check_of_traces_agrees_with_the_oracle():
    outcomes = Counter()
    for edges in pairs(3000, seed=1):
        p, q = map(LTS, edges)
        results = {("refine", model): check_refinement(p, q, model) for model in REFINEMENTS}
        results |= {("equiv", model): check_equivalence(p, q, model) for model in EQUIVALENCES[:2]}
        results |= {("deadlock", ""): engine.check_deadlock(p), ("divergence", ""): engine.check_divergence(p)}
        spec, impl = meanings(edges, results.values())
        for (check, model), result in results.items():
            expected = expected_traces(check, model, spec, impl)
            assert (result.holds, trace_of(result)) == (not expected, first_of(expected)), (check, model, edges)
            if isinstance(found := result.witness, StableFailure):
                has_it = [(found.trace, found.refusals) in side.failures for side in (spec, impl)]
                assert has_it == [False, True] or (check == "equiv" and has_it == [True, False])
            outcomes[check, model, result.holds] += 1
    assert len(outcomes) == 14 and min(outcomes.values()) > 300


def test_explanations_agree_with_the_oracle():
    explained = 0
    for edges in pairs(700, seed=2):
        for model in REFINEMENTS:
            if (found := engine.find_minimal_counterexample(*map(LTS, edges), model=model)) is None:
                continue
            spec, impl = (Meaning(side, len(found.trace) + 1) for side in edges)
            for place, step in enumerate(found.annotated_trace):
                before = found.trace[:place]
                assert (step.spec_states, step.impl_states) == (spec.traces[before], impl.traces[before])
                assert step.spec_available == {event for event in "ab✓" if (*before, event) in spec.traces}
                assert step.impl_available == {event for event in "ab✓" if (*before, event) in impl.traces}
                assert (step.status is StepStatus.OK) == ((*before, step.event) in spec.traces)
            point = {"trace": len(found.trace) - 1, "failures": len(found.trace), "divergence": -1}[found.failure_kind]
            assert found.divergence_point == point
            explained += 1
    assert explained > 500


@pytest.mark.slow
@pytest.mark.parametrize("model", ["strong", "weak"])
def test_bisimulation_agrees_with_the_oracle(model):
    outcomes, move = Counter(), {"strong": strong_move, "weak": weak_move}[model]
    for edges in pairs(2000, seed=3):
        systems, sides = list(map(LTS, edges)), [Meaning(side, 0) for side in edges]
        result = check_equivalence(*systems, model)
        rounds = result.witness.rounds if result.witness else ()
        assert (len(rounds) or None) == rounds_to_tell_apart(*sides, move, move), edges
        if model == "weak":  # The usual definition, in which a challenge is a single step.
            assert result.holds == (rounds_to_tell_apart(*sides, strong_move, weak_move) is None), edges
        if rounds:
            states, side, event = rounds[-1]
            assert move(sides[side], states[side], event) and not move(sides[1 - side], states[1 - side], event)
            found = engine.explain_equivalence_failure(*systems, result)
            assert found.divergence_point == len(found.trace) - (found.impl_attempted is not None)
        outcomes[result.holds] += 1
    assert min(outcomes[True], outcomes[False]) > 300


def test_trace_results_agree_with_agenticraft():
    from agenticraft_foundation import algebra
    from agenticraft_foundation.verification.counterexamples import find_minimal_counterexample

    def theirs(edges):
        system = algebra.LTS()
        for state in Meaning(edges, 0).states:
            system.add_state(algebra.LTSState(state, algebra.Stop()))
        for source, event, target in edges:
            system.add_transition(algebra.Transition(source, algebra.Event(event), target))
        return system

    for edges in pairs(2000, seed=4):
        ours, peers = list(map(LTS, edges)), list(map(theirs, edges))
        found, expected = engine.find_minimal_counterexample(*ours), find_minimal_counterexample(*peers)
        assert (found and found.divergence_point) == (expected and expected.divergence_point), edges
        is_same = expected is None and find_minimal_counterexample(*reversed(peers)) is None
        assert check_equivalence(*ours).holds == is_same, edges


def test_counterexamples_do_not_follow_the_hash_seed():
    script = """
        import random, msgspec
        from process_oracle import random_pair
        from tracestore.engine import LTS, check_equivalence, check_refinement

        rng = random.Random(5)
        for _ in range(200):
            pair = list(map(LTS, random_pair(rng)))
            results = [check_equivalence(*pair, model) for model in ("traces", "failures", "strong", "weak")]
            print(msgspec.json.encode([*results, check_refinement(*pair, "failures-divergence")], order="sorted"))
    """
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests" / "helpers")}
    first, second = (python(script, env={**environment, "PYTHONHASHSEED": seed}) for seed in "12")
    assert first == second and "refusals" in first and "rounds" in first


def holds(check, first, second, model):
    return check(*(parse_process(one) if isinstance(one, str) else LTS(one) for one in (first, second)), model).holds


@pytest.mark.parametrize(
    ("spec", "impl", "expected"),
    [
        ("a -> STOP", "STOP", (True, False, False)),
        ("STOP", "P = a -> P", (False, False, False)),
        # An unstable state refuses nothing.
        ("a -> STOP", [(0, TAU, 1), (1, "a", 2)], (True, True, True)),
        # One stable state has to refuse the whole set: refusals are not pooled.
        ("a -> STOP |~| b -> STOP", "STOP", (True, False, False)),
        ("a -> STOP |~| b -> STOP", "a -> STOP [] b -> STOP", (True, True, True)),
        ("a -> STOP [] b -> STOP", "a -> STOP |~| b -> STOP", (True, False, False)),
        # Divergence belongs to a trace, and one that cannot be reached is none.
        ("a -> STOP", [(0, "a", 1), (7, TAU, 7)], (True, True, True)),
        ([(0, "a", 1), (0, "b", 2), (1, TAU, 1)], [(0, "a", 1), (0, "b", 2), (2, TAU, 2)], (True, False, False)),
        ("a -> STOP", [(0, "a", 1), (1, TAU, 1)], (True, True, False)),
        ([(0, "a", 1), (1, TAU, 1)], "a -> b -> STOP", (False, False, True)),
        # The end is in traces, and never in a refusal.
        ("STOP", "SKIP", (False, False, False)),
        ("SKIP", "STOP", (True, True, True)),
    ],
)
def test_refinements_to_get_right(spec, impl, expected):
    assert tuple(holds(check_refinement, spec, impl, model) for model in REFINEMENTS) == expected


@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        ([(0, "a", 1), (0, TAU, 2)], "STOP", (False, False, False, False)),
        ([(0, "a", 1), (0, "a", 2)], "a -> STOP", (True, True, True, True)),
        ([(0, TAU, 1), (1, "a", 2)], "a -> STOP", (True, True, False, True)),
        ("a -> (b -> STOP [] c -> STOP)", "a -> b -> STOP [] a -> c -> STOP", (True, False, False, False)),
        ("a -> (b -> STOP |~| c -> STOP)", "a -> b -> STOP [] a -> c -> STOP", (True, True, False, False)),
    ],
)
def test_equivalences_to_get_right(p, q, expected):
    assert tuple(holds(check_equivalence, p, q, model) for model in EQUIVALENCES) == expected


@pytest.mark.parametrize(
    ("text", "traces"),
    [
        ("(a -> b -> STOP) ||| (a -> c -> STOP)", "a aa ab ac aab aac aba aca aabc aacb abac acab"),
        (r"(a -> c -> STOP [] b -> d -> STOP) \ {a, b}", "c d"),
        ("a -> STOP |~| b -> STOP", "a b"),
        ("SKIP ||| SKIP", "✓"),
        ("a -> SKIP ; b -> SKIP", "a ab ab✓"),
        ("a -> b -> STOP [| {b} |] b -> c -> STOP", "a ab abc"),
        (r"a -> SKIP /\ b -> STOP", "a b ab a✓"),
        ("a -> c -> STOP [> b -> STOP", "a ac b"),
        ("(a -> b -> STOP)[[a <- c, a <- d]]", "c d cb db"),
        ("a -> m -> STOP >> {m} m -> b -> STOP", "a ab"),
        ("true & a -> STOP [] false & b -> STOP", "a"),
    ],
)
def test_a_term_keeps_all_its_branches(text, traces):
    system, found, waiting = engine.unfold(parse_process(text)), set(), [(0, "")]
    for state, trace in waiting:
        found.add(trace)
        waiting += [(target, trace + event.strip(TAU)) for event, target in system.moves(state)]
    assert found == {"", *traces.split()}


def chain(length, last, event="a"):
    return LTS([*((state, event, state + 1) for state in range(length)), (length, last, length + 1)])


@pytest.mark.slow
def test_a_violation_5000_steps_deep():
    term = engine.Prefix("b", engine.Stop())
    for _ in range(5000):
        term = engine.Prefix("a", term)
    for impl in (term, chain(5000, "b"), parse_process("a -> (" * 5000 + "b -> STOP" + ")" * 5000)):
        found = engine.find_minimal_counterexample(parse_process("P = a -> P"), impl)
        assert (found.divergence_point, found.impl_attempted, found.spec_allowed) == (5000, "b", {"a"})
        assert len(found.summary) < 200
    for model in EQUIVALENCES:
        pair = chain(5000, "a"), chain(5000, "b")
        assert engine.explain_equivalence_failure(*pair, check_equivalence(*pair, model)).divergence_point == 5000


def test_5000_silent_steps():
    ring = LTS([*((state, TAU, (state + 1) % 5000) for state in range(5000)), (17, "b", 5000)])
    assert len(engine.check_divergence(ring).witness.loop) == 5000
    assert check_equivalence(ring, chain(5000, "b", TAU), "weak").holds


def test_the_explanation_of_each_kind():
    spec = parse_process("P = lookup -> (refund -> P [] deny -> P)")
    found = engine.find_minimal_counterexample(spec, parse_process("lookup -> refund -> refund -> STOP"))
    assert found.summary == (
        "After ⟨lookup, refund⟩, the implementation does refund, where the specification allows only lookup."
    )
    assert found.raw_counterexample == found.trace == ("lookup", "refund", "refund")
    assert [step.status for step in found.annotated_trace] == ["OK", "OK", "VIOLATION"]

    found = engine.find_minimal_counterexample(spec, parse_process("P = lookup -> deny -> P"), model="failures")
    assert found.raw_counterexample == StableFailure(("lookup",), frozenset({"refund"}))
    assert (found.divergence_point, found.spec_allowed, found.impl_attempted) == (1, {"refund", "deny"}, None)

    spinning = parse_process(r"P = lookup -> Q \ {spin}  Q = spin -> Q")
    found = engine.find_minimal_counterexample(spec, spinning, model="failures-divergence")
    assert (found.trace, found.divergence_point, found.impl_attempted) == (("lookup",), -1, None)

    p, q = parse_process("a -> b -> STOP"), parse_process("a -> c -> STOP")
    found = engine.explain_equivalence_failure(p, q, check_equivalence(p, q))
    assert (found.failure_kind, found.spec_allowed, found.impl_attempted) == ("equivalence", {"b", "c"}, "b")


def test_there_may_be_nothing_to_explain():
    long, other = chain(9, "a"), chain(9, "b")
    for explain, check in [
        (engine.explain_refinement_failure, check_refinement),
        (engine.explain_equivalence_failure, check_equivalence),
    ]:
        for result in (check(long, long), check(long, other, max_states=3), check(long, other)):
            with pytest.raises(ValueError, match=r"nothing to explain|these two processes"):
                explain(long, long, result)


def test_a_bound_gives_unknown_and_never_holds():
    spec, impl = parse_process("P = a -> P"), chain(60, "b")
    assert [check_refinement(spec, impl, max_trace_length=n).holds for n in (0, 60, 61)] == [None, None, False]
    assert [check_refinement(spec, chain(9, "a"), max_states=n).holds for n in (10, 11)] == [None, True]
    assert check_refinement(spec, spec, max_trace_length=0).holds  # Nothing new lies past the bound.
    for model in EQUIVALENCES:
        assert check_equivalence(chain(60, "a"), impl, model, max_trace_length=59).holds is None
        assert check_equivalence(impl, impl, model, max_states=20).holds is None
    assert (
        engine.check_deadlock(impl, max_states=20).holds is engine.check_divergence(impl, max_states=20).holds is None
    )
    with pytest.raises(Unknown, match="longer than 50"):
        engine.find_minimal_counterexample(spec, impl, 50)
    with pytest.raises(InputError, match="there is no model 'weak'"):
        check_refinement(spec, impl, "weak")


def test_what_explodes_is_searched_on_the_fly_and_stops_at_the_bound():
    product = parse_process(" ||| ".join(f"a{n} -> b{n} -> STOP" for n in range(40)))
    assert engine.find_minimal_counterexample(parse_process("a0 -> STOP"), product).trace == ("a1",)
    assert check_equivalence(parse_process("a0 -> STOP"), product, "strong", max_states=2000).holds is False
    for process in (product, parse_process("P = a -> (P ||| P)"), parse_process("P = a -> P ; b -> SKIP")):
        assert "--max-states" in check_refinement(process, process, max_states=2000).unknown
    # To know the 30th event from the end, a deterministic machine needs a state for every word of 30.
    guessing = LTS([(0, "a", 0), (0, "b", 0), (0, "a", 1), *((n, e, n + 1) for n in range(1, 30) for e in "ab")])
    assert "deterministic" in check_refinement(guessing, guessing, max_states=2000).unknown
