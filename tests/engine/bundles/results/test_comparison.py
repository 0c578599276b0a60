"""Tools side by side: the statistics, and what is never mixed."""

from itertools import permutations
from pathlib import Path
from xml.etree import ElementTree

import pytest
from builds import coverage_build, rpn_bundle
from hypothesis import given, settings
from hypothesis import strategies as st

from support import cli, cli_json
from tracestore import engine
from tracestore.engine.support.statistics import rank_test

counts = st.lists(st.integers(0, 4), min_size=1, max_size=3)


def wins(a, b):
    return sum((x > y) + (x == y) / 2 for x in a for y in b)


@pytest.mark.slow
@settings(max_examples=50)
@given(counts, counts)
def test_the_exact_test_agrees_with_counting(a, b):
    middle = len(a) * len(b) / 2
    shuffles = [abs(wins(order[: len(a)], order[len(a) :]) - middle) for order in permutations(a + b)]
    p = sum(distance >= abs(wins(a, b) - middle) for distance in shuffles) / len(shuffles)
    assert rank_test(a, b) == pytest.approx((wins(a, b) / (2 * middle), wins(a, b), p, True))


def test_known_values():
    assert rank_test([4, 5, 6], [1, 2, 3]) == (1.0, 9.0, 0.1, True)
    assert rank_test([7] * 9, [7] * 3) == (0.5, 13.5, 1.0, False)
    # SciPy's mannwhitneyu, by its asymptotic method.
    assert rank_test([1, 2, 2, 3, 5, 5, 5, 8, 9], [2, 5, 8, 9, 9, 10, 12]) == pytest.approx(
        (13 / 63, 13, 0.0532963863, False)
    )


@pytest.mark.slow
def test_tools_are_compared_over_independent_repeats_of_one_track(store):
    def campaign(tool, repeat, texts, **more):
        folder = f"bundle-{len(list(Path().glob('bundle-*')))}"
        rpn_bundle(
            folder, {1000 * place + repeat: text for place, text in enumerate(texts)}, tool=tool, repeat=repeat, **more
        )
        return engine.replay_bundle(store, folder, coverage_build("rpn"), workers=1, flake_check=False)

    adders = [
        campaign("<b>adder", n, ["1 2 +", "1 2 - p", "3 1 - ?"][:n], model="m", input_tokens=10 * n) for n in (1, 2, 3)
    ]
    zeros = [campaign("Zero", n, [text]) for n, text in enumerate(["", " ", "p"], 1)]
    lone = campaign("middle", 1, ["4 2 /"])
    part = campaign("<b>adder", 3, ["1"], model="m")
    campaign("Zero", 1, ["1 1 *"], track="open")
    result = cli_json("bundle", "compare", "--chart", "chart.svg", status=3)
    fixed, other = result["comparisons"]
    assert (fixed["track"], other["track"], other["pairs"], list(fixed["left_out"])) == (
        "fixed",
        "open",
        [],
        [part.run_id],
    )
    assert [(one["label"], one["n"], one["complete"]) for one in fixed["systems"]] == [
        ("<b>adder", 3, True),
        ("middle", 1, False),
        ("Zero", 3, True),
    ]
    first = fixed["systems"][0]
    assert [first[name] for name in ("min", "median", "max")] == [one.branch_covered for one in adders]
    a, b = ({branch for one in runs for branch in one.covered()} for runs in (adders, zeros))
    overlap = {"only_a": len(a - b), "only_b": len(b - a), "shared": len(a & b)}
    assert fixed["pairs"] == [{"a": "<b>adder", "b": "Zero", "a12": 1.0, "u": 9.0, "p": 0.1, "exact": True, **overlap}]
    assert result["charts"] == ["chart-rpn-fixed.svg", "chart-rpn-open.svg"]
    assert "<b>adder, n = 3" in ElementTree.parse(result["charts"][0]).getroot().itertext()

    chosen = [one.run_id for one in adders + zeros]
    printed = cli("bundle", "compare", *chosen).stdout
    assert "10 to 30" in printed and "supports no claim either way" in printed
    only = cli_json("bundle", "only", "--where", "tags->>'track' = 'fixed'")
    assert {one["label"]: one["branches"] for one in only}["middle"] == sorted(set(lone.covered()) - a - b)
    assert "is alone" in cli("bundle", "only", lone.run_id, status=3).stderr
    assert [len(one.branches) > 0 for one in engine.exclusive_branches(store, chosen[:3], by_repeat=True)] == [
        False,
        False,
        True,
    ]

    namesake = campaign("middle", 1, ["4 2 /"], version="2")
    [both] = engine.compare_replays(store, [lone.run_id, namesake.run_id])
    assert [one.label for one in both.systems] == ["middle (-)", "middle (2)"]
    assert both.unknown == [f"middle ({part}) has 1 of 3 repeats on the fixed track of rpn" for part in "-2"]

    digests = ["a" * 64, "a" * 63 + "b", "c" * 64]
    configured = [campaign("middle", 1, ["4 2 /"], config_sha256=digest).run_id for digest in digests]
    [three] = engine.compare_replays(store, configured)
    assert [one.label for one in three.systems] == [f"middle ({part})" for part in (*digests[:2], "c" * 8)]
