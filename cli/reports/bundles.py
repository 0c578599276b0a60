"""Replays of test bundles, and comparisons of them, for people."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tracestore.cli.reports.chart import Line, band_chart
from tracestore.cli.reports.terminal import Part, say, table
from tracestore.cli.reports.text import counted, fold, inert, short

if TYPE_CHECKING:
    from tracestore.engine import Comparison, Measurement
    from tracestore.engine.bundles.results.comparison import Repeat, SystemResult
    from tracestore.engine.bundles.results.logged import LoggedCases

_CHART_STEPS = 300


def print_cases(logged: "LoggedCases") -> None:
    what = f"{logged.tool['name']} on {logged.program}, {logged.track} track, repeat {logged.repeat}"
    say((inert(what), "bold"), (f"  run {short(logged.run_id)}", "dim"))
    statuses = ", ".join(f"{count:,} {status}" for status, count in logged.status_counts.items() if count)
    skipped = f" Skipped {logged.given.skipped:,} past the budget." if logged.given.skipped else ""
    say(f"Ran {counted(logged.replayed, 'case')}{f': {statuses}' if statuses else ''}.{skipped}")
    if logged.resumed:
        say(f"Resumed, with {counted(logged.resumed, 'execution')} in the log already.")
    if logged.strays:
        say(f"Killed {logged.strays:,} stray {'process' if logged.strays == 1 else 'processes'}.")


def print_coverage(measured: "Measurement") -> None:
    covered, total = measured.branch_covered, measured.branch_total
    say("Covered ", (f"{covered:,} of {total:,} branches", "bold"), f" ({covered / total:.1%}).")
    if (flaky := measured.flaky) is None:
        say("No flake check was made.")
    elif differing := [*flaky[0], *flaky[1]]:
        say(
            (f"A second pass differed in {counted(len(differing), 'branch')}, such as {inert(differing[0])}.", "yellow")
        )
    else:
        say("A second pass covered the same branches.")


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(("warning: ", "yellow"), inert(warning))


def print_comparison(comparison: "Comparison") -> None:
    say((inert(f"{comparison.program} {comparison.program_version}, {comparison.track} track"), "bold"))
    facts = f"{comparison.profile} profile, {comparison.clock} clock, specification {comparison.specification}"
    say((inert(f"{comparison.measure}; {facts}"), "dim"))
    say()
    rows: list[Sequence[Part]] = [
        [
            inert(one.label),
            (str(one.n), "") if one.complete else (f"{one.n} (incomplete)", "yellow"),
            *(f"{figure:,}".removesuffix(".0") for figure in (one.median, one.min, one.max, one.total)),
            f"{one.median_percent:.1f}%",
            _span(repeat.flaky for repeat in one.repeats),
        ]
        for one in comparison.systems
    ]
    table(["tool", "n", "median", "min", "max", "total", "median %", "flaky"], rows, range(1, 8))
    say()
    header = ["tool", "model", "budget (s)", "cores", "tokens in", "tokens out", "CPU (s)"]
    table(header, map(_resources, comparison.systems), range(2, 7))
    if comparison.pairs:
        say()
        rows = [
            [inert(pair.a), inert(pair.b), f"{pair.a12:.2f}", f"{pair.u:g}", f"{pair.p:.2g}"]
            + [f"{count:,}" for count in (pair.only_a, pair.only_b, pair.shared)]
            for pair in comparison.pairs
        ]
        table(["A", "B", "A12", "U", "p", "only A", "only B", "shared"], rows, range(2, 8))
        say(("p is two-sided, by the Mann-Whitney test, with no correction for the number of pairs.", "dim"))
    notes = [
        *comparison.notes,
        *(f"Left out {short(run_id)}: {why}." for run_id, why in comparison.left_out.items()),
    ]
    if not all(one.complete for one in comparison.systems):
        notes.insert(0, "A result takes 3 independent campaigns. An incomplete one is left out of the pairs.")
    for note in ["", *notes] if notes else ():
        say(inert(note))


def _resources(system: "SystemResult") -> list[str]:
    used = [repeat.resources or {} for repeat in system.repeats]
    return [
        inert(system.label),
        inert(system.tool.get("model") or "-"),
        f"{system.budget_s:,}",
        _span(repeat.cores for repeat in system.repeats),
        *(_span(one.get(name) for one in used) for name in ("input_tokens", "output_tokens", "cpu_s")),
    ]


def _span(values: Iterable[float | None]) -> str:
    """The range over the repeats that say."""
    known = sorted({round(value, 1) for value in values if value is not None})
    return "-" if not known else f"{known[0]:,}" if len(known) == 1 else f"{known[0]:,} to {known[-1]:,}"


def coverage_chart(comparison: "Comparison") -> str:
    systems, budget_s = comparison.systems, max(one.budget_s for one in comparison.systems)
    unit_s, unit = (3600, "hours") if budget_s >= 3 * 3600 else (60, "minutes") if budget_s >= 300 else (1, "seconds")

    def sample(repeat: "Repeat", until_s: int) -> list[int]:
        steps = range(1, math.ceil(_CHART_STEPS * until_s / budget_s) + 1)
        times_s = (budget_s * step / _CHART_STEPS for step in steps)
        return [repeat.curve[bisect_right(repeat.curve, (t_s + 0.001, math.inf)) - 1][1] for t_s in times_s]

    lines = [
        Line(
            f"{fold(one.label, 40)}, n = {one.n}{'' if one.complete else ', incomplete'}",
            [sample(repeat, one.budget_s) for repeat in one.repeats],
        )
        for one in systems
    ]
    title = f"{comparison.program} {comparison.program_version}, {comparison.track} track: median and range"
    y_label, y_max = f"branches covered, of {systems[0].total:,}", 1.05 * max(1, *(one.max for one in systems))
    return band_chart(title, unit, y_label, y_max, lines, x_step=budget_s / unit_s / _CHART_STEPS, is_goal=False)
