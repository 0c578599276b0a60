"""What per-case coverage costs, on real programs, against running the cases bare and against lcov."""

import gzip
import json
import os
import random
import shutil
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks.measure import TRACESTORE, Ratio, best, run, seconds_and_peak_mb
from tracestore import engine
from tracestore.engine.bundles.programs.build import CoverageBuild
from tracestore.engine.bundles.programs.definition import named_definition

_ROOT = Path(__file__).parents[1]
_BUILDS = Path(os.environ.get("TRACESTORE_BUILDS", _ROOT / "build" / "programs")).resolve()
_CAPTURES = 3

_FILTERS = [".", "keys", "length", "tojson", "..|numbers", "map_values(type)", "to_entries|sort_by(.key)", "paths"]
_FILTERS += ['.a|test("a+b")', ".b|add", "[.[]|strings|ascii_upcase]", "reduce .b[] as $x (0; . + $x)", "@base64"]

Case = tuple[list[str], bytes]


def _mutated(draw: random.Random, content: bytes) -> bytes:
    """As a fuzzer would leave it: a third of the time whole."""
    data = bytearray(content)
    for _ in range(draw.randrange(3)):
        data[draw.randrange(len(data))] = draw.randrange(256)
    return bytes(data)


def _cases(program: str) -> Iterator[Case]:
    draw, source = random.Random(0), Path(random.__file__).read_bytes()
    while True:
        text = source[(start := draw.randrange(len(source) - 1000)) : start + draw.randrange(1, 1000)]
        if program == "jq":
            value = {"a": text[:80].decode(errors="ignore"), "b": draw.choices(range(1000), k=draw.randrange(20))}
            yield [draw.choice(["-c", "-r", "-S"]), draw.choice(_FILTERS)], _mutated(draw, json.dumps(value).encode())
        elif draw.random() < 0.25:
            yield [f"-{draw.randint(1, 9)}"], text
        else:
            yield [draw.choice(["-d", "-t", "-l"])], _mutated(draw, gzip.compress(text, draw.randint(0, 9), mtime=0))


def _build(program: str) -> CoverageBuild:
    if not (folder := _BUILDS / program / "gcov").exists():
        script = _ROOT / "environment" / "programs" / "build.py"
        run(sys.executable, script, "--from-debian", "--root", _BUILDS, "--only", "gcov", program)
    return CoverageBuild(folder, named_definition(program).program)


def _replay_command(folder: Path, program: str, count: int) -> list[object]:
    bundle = folder / f"{program}-{count}"
    with engine.BundleWriter(bundle, tool="mutator", family="other", program=program, budget_s=21_600) as writer:
        for t_ms, (argv, stdin) in enumerate(islice(_cases(program), count)):
            writer.add(t_ms=t_ms, argv=argv, stdin=stdin)
    options = ["--build", _build(program).folder, "--workers", 1, "--no-flake-check", "--json"]
    return [TRACESTORE, "bundle", "replay", bundle, *options, "--store", folder / "store"]


def _costs(folder: Path, memory: Path, program: str, count: int) -> Iterator[Ratio]:
    build, command, tree = _build(program), _replay_command(folder, program, count), memory / "profile"
    variables = {"LANG": "C", "GCOV_PREFIX": str(tree), "GCOV_PREFIX_STRIP": str(build.prefix_strip)}
    plain = []
    for place, (argv, stdin) in enumerate(islice(_cases(program), count)):
        (path := memory / str(place)).write_bytes(stdin)
        streams = [(0, str(path), os.O_RDONLY), (1, os.devnull, os.O_WRONLY), (2, os.devnull, os.O_WRONLY)]
        plain.append(([program, *argv], [(os.POSIX_SPAWN_OPEN, *stream, 0) for stream in streams]))

    def bare() -> None:
        for argv, actions in plain:
            os.waitpid(os.posix_spawn(build.binary, argv, variables, file_actions=actions), 0)

    def ours() -> None:
        shutil.rmtree(folder / "store", ignore_errors=True)
        assert json.loads(run(*command))["cases"]["replayed"] == count

    def capture() -> None:
        options = ["--gcov-tool", "gcov-11", "--rc", "lcov_branch_coverage=1", "--output-file", memory / "lcov.info"]
        run("lcov", "--capture", "--directory", tree, *options)

    ours_ms, bare_ms = (1000 * seconds / count for seconds in best([ours, bare], 3))
    yield Ratio(f"a case of {program} with its branches stored / run bare", ours_ms, bare_ms, "ms", 2.5)
    for notes in (Path(name).with_suffix(".gcno") for name in build.objects):
        shutil.copyfile(build.folder / notes, tree / notes)
    lcov_ms = bare_ms + 1000 * best([capture], _CAPTURES)[0]
    yield Ratio("the same / run with an lcov capture", ours_ms, lcov_ms, "ms", 0.01)


def bundles(folder: Path) -> Iterator[Ratio]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # Even one shard is two processes, which must not gain from a second core.
    try:
        for program, count in (("gzip", 10_000), ("jq", 2_000)):
            with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
                yield from _costs(folder, Path(memory), program, count)
    finally:
        os.sched_setaffinity(0, cores)


def corpus(folder: Path) -> Iterator[Ratio]:
    def peak_mb(count: int) -> float:
        shutil.rmtree(folder / "store", ignore_errors=True)
        return seconds_and_peak_mb(*_replay_command(folder, "gzip", count))[1]

    yield Ratio("peak memory of a replay, 100,000 cases / 10,000", peak_mb(100_000), peak_mb(10_000), "MB", 1.2)
