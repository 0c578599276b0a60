"""The algebra of the operators, and the order of the models."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tracestore.engine import (
    LTS,
    TAU,
    ExternalChoice,
    Guard,
    Hiding,
    InternalChoice,
    Interrupt,
    Parallel,
    Pipe,
    Prefix,
    Recursion,
    Rename,
    Sequential,
    Skip,
    Stop,
    Timeout,
    Variable,
    check_divergence,
    check_equivalence,
    check_refinement,
    draw,
    parse_process,
    protocol_from,
    unfold,
)

events = st.sampled_from("abc")
event_sets = st.frozensets(events)
loops = st.builds(
    lambda a, b: Recursion("X", Prefix(a, ExternalChoice(Prefix(b, Variable("X")), Skip()))), events, events
)
states = st.integers(0, 2)
systems = st.lists(st.tuples(states, st.sampled_from(["a", "b", TAU]), states), max_size=5).map(LTS)
processes = st.recursive(
    st.builds(Stop) | st.builds(Skip) | loops | systems,
    lambda inner: st.one_of(
        st.builds(Prefix, events, inner),
        st.builds(Hiding, inner, event_sets),
        st.builds(Rename, inner, st.dictionaries(events, events)),
        st.builds(Parallel, inner, inner, event_sets),
        *(st.builds(kind, inner, inner) for kind in (ExternalChoice, InternalChoice, Sequential, Interrupt, Timeout)),
    ),
    max_leaves=3,
)


def bisimilar(p, q):
    return check_equivalence(p, q, "strong").holds


def equal(p, q):
    """In all three models."""
    both_ways = all(check_refinement(*pair, "failures-divergence").holds for pair in ((p, q), (q, p)))
    return both_ways and check_equivalence(p, q, "failures").holds


@settings(max_examples=80)
@given(processes, processes, processes, event_sets)
def test_choice_and_parallel_commute_and_associate(p, q, r, sync):
    for join in (ExternalChoice, InternalChoice, lambda left, right: Parallel(left, right, sync)):
        assert bisimilar(join(p, q), join(q, p))
        assert equal(join(join(p, q), r), join(p, join(q, r)))
    assert equal(ExternalChoice(p, InternalChoice(q, r)), InternalChoice(ExternalChoice(p, q), ExternalChoice(p, r)))
    assert bisimilar(Sequential(Sequential(p, q), r), Sequential(p, Sequential(q, r)))


@settings(max_examples=80)
@given(processes, processes)
def test_units(p, q):
    for same in (ExternalChoice(p, Stop()), Parallel(p, Skip()), Interrupt(p, Stop()), Guard(True, p), Hiding(p, [])):
        assert bisimilar(same, p)
    assert equal(Sequential(Skip(), p), p) and equal(InternalChoice(p, p), p) and equal(Timeout(Stop(), p), p)
    assert bisimilar(Guard(lambda: False, p), Stop())
    assert check_equivalence(Timeout(p, q), ExternalChoice(p, q)).holds
    assert bisimilar(Rename(Rename(p, {"a": "b", "b": "a"}), {"a": "b", "b": "a"}), p)


@settings(max_examples=80)
@given(processes, processes, event_sets, event_sets, events)
def test_hiding_distributes(p, q, hidden, other, event):
    def hide(process):
        return Hiding(process, hidden)

    assert bisimilar(hide(InternalChoice(p, q)), InternalChoice(hide(p), hide(q)))
    assert bisimilar(hide(Sequential(p, q)), Sequential(hide(p), hide(q)))
    assert bisimilar(hide(Parallel(p, q, other - hidden)), Parallel(hide(p), hide(q), other - hidden))
    assert bisimilar(Hiding(hide(p), other), Hiding(p, hidden | other))
    assert equal(hide(Prefix(event, p)), hide(p) if event in hidden else Prefix(event, hide(p)))
    assert check_equivalence(hide(ExternalChoice(p, q)), ExternalChoice(hide(p), hide(q))).holds
    assert bisimilar(Pipe(p, q, hidden), hide(Parallel(p, q, hidden)))


def test_hiding_does_not_distribute_over_external_choice_in_failures():
    whole = parse_process(r"(a -> c -> STOP [] b -> STOP) \ {a}")
    assert not check_equivalence(whole, parse_process("c -> STOP [] b -> STOP"), "failures").holds
    assert equal(whole, parse_process("b -> STOP [> c -> STOP"))


@settings(max_examples=150)
@given(processes, processes, st.sampled_from([None, InternalChoice, ExternalChoice, Timeout]))
def test_the_models_are_ordered(p, impl, widen):
    spec = widen(p, impl) if widen else p
    traces, failures, divergences = (
        check_refinement(spec, impl, model).holds for model in ("traces", "failures", "failures-divergence")
    )
    assert traces >= failures
    assert failures >= divergences or not check_divergence(spec).holds  # After it diverges, anything goes.
    assert failures == divergences or not (check_divergence(spec).holds and check_divergence(impl).holds)
    assert divergences or widen is not InternalChoice
    same = {model: check_equivalence(spec, impl, model).holds for model in ("traces", "failures", "weak", "strong")}
    assert same["traces"] >= same["failures"] >= same["strong"] and same["traces"] >= same["weak"] >= same["strong"]


@settings(max_examples=80)
@given(processes)
def test_a_process_comes_back_from_text(p):
    for form in ("aut", "csp"):
        assert bisimilar(protocol_from(draw(p, form)).process, p)
    smallest = protocol_from(draw(p, "aut", minimise=True)).process
    assert bisimilar(smallest, p) and len(smallest.states) <= len(unfold(p).states)


def test_recursion_unrolls_and_inner_names_shadow_outer_ones():
    inner = Recursion("X", Prefix("b", ExternalChoice(Variable("X"), Variable("Y"))))
    outer = Recursion("X", Prefix("a", inner), {"Y": Prefix("c", Variable("X"))})
    assert bisimilar(outer, LTS([(0, "a", 1), (1, "b", 2), (2, "b", 2), (2, "c", 0)]))
    assert len(unfold(parse_process(r"P = (a -> b -> P) \ {b}")).states) <= 3
