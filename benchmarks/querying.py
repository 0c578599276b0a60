"""Commands on a store of a million events."""

import contextlib
import random
import shutil
import statistics
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import tracestore
from benchmarks import workloads
from benchmarks.measure import TRACESTORE, Ratio, best, run

_EVENTS, _CALLS_PER_RUN, _SEGMENTS = 1_000_000, 24, 20

_ERROR_RATE = "SELECT tool, avg((NOT ok)::INT) AS error_rate FROM tool_calls GROUP BY 1 ORDER BY 1"
_IN_RESULTS = "SELECT count(*) FROM {} WHERE result LIKE '%socket%'"


def fill(path: Path) -> None:
    rng = random.Random(0)

    def body(query: str) -> str:
        if rng.random() < 0.05:
            raise LookupError(query)
        return workloads.text(rng)

    tools = [tracestore.tool(body, name=name) for name in workloads.TOOLS]
    for _ in range(_SEGMENTS):
        with tracestore.open(path) as store:
            for _ in range(_EVENTS // (2 * _CALLS_PER_RUN + 2) // _SEGMENTS):
                with store.run(agent="bench"):
                    for number in range(_CALLS_PER_RUN):
                        with contextlib.suppress(LookupError):
                            rng.choice(tools)(f"query {number}")


def million(folder: Path) -> Iterator[Ratio]:
    fill(folder)
    store = tracestore.open(folder)
    assert store.sql("SELECT count(*) FROM events").fetchall() == [(_EVENTS,)]
    middle = store.select()[10_000]
    floor, query, show = best(
        [
            lambda: run(sys.executable, "-c", "import duckdb"),
            lambda: run(TRACESTORE, "sql", _ERROR_RATE, "--store", folder),
            lambda: run(TRACESTORE, "show", middle, "--store", folder),
        ],
        repeats=10,
    )
    yield Ratio("error rate per tool, 1M events / import duckdb", query * 1000, floor * 1000, "ms", 3)
    yield Ratio("show one run, 1M events / import duckdb", show * 1000, floor * 1000, "ms", 3)
    yield from _against_parquet(folder)
    yield _after_one_run(folder)


def _against_parquet(store: Path) -> Iterator[Ratio]:
    index = store / "index" / "current"
    plain = f"import duckdb; print(duckdb.sql({_IN_RESULTS.format(repr(f'{index}/tool_calls/*.parquet'))!r}))"
    ours, floor = best(
        [
            lambda: run(TRACESTORE, "sql", _IN_RESULTS.format("tool_calls"), "--store", store),
            lambda: run(sys.executable, "-c", plain),
        ],
        repeats=3,
    )
    yield Ratio("search results, 1M events / DuckDB on Parquet", ours * 1000, floor * 1000, "ms", 1.5)
    sizes = (sum(path.stat().st_size for path in one.rglob("*")) / 1e6 for one in (index, store / "segments"))
    yield Ratio("size of the index / the log", *sizes, "MB", 2)


def _after_one_run(store: Path) -> Ratio:
    tool, query = tracestore.tool(str.upper), partial(run, TRACESTORE, "sql", _ERROR_RATE, "--store", store)
    times = []
    for _ in range(10):
        with tracestore.open(store) as opened, opened.run(agent="bench"):
            tool("one more")
        times.append(best([query, query], repeats=1))
    updated, unchanged = map(statistics.median, zip(*times, strict=True))
    return Ratio("a query after one new run / with nothing new", updated * 1000, unchanged * 1000, "ms", 1.5)


def tiny_segments(folder: Path) -> Iterator[Ratio]:
    """As 10,000 short processes would leave a store."""
    rng, many, one = random.Random(0), folder / "many", folder / "one"
    tools = [tracestore.tool(lambda query: workloads.text(rng), name=name) for name in workloads.TOOLS]
    for number in range(10_000):
        with tracestore.open(many) as store, store.run(agent="bench"):
            rng.choice(tools)(f"query {number}")
    assert tracestore.open(shutil.copytree(many, one)).compact().segments == 1
    middle = tracestore.open(many).select()[5_000]
    for what, words in {"error rate per tool": ("sql", _ERROR_RATE), "show one run": ("show", middle)}.items():
        commands = [partial(run, TRACESTORE, *words, "--store", store) for store in (many, one)]
        tiny, compacted = best(commands, repeats=10)
        yield Ratio(f"{what}, 10,000 segments / compacted", tiny * 1000, compacted * 1000, "ms", 2)
