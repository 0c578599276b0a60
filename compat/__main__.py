"""Try every case, or those with one of the given words in their name, and print a table. Exits 1 if a check fails."""

import argparse
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import scripted_server

from compat.cases import CASES, Case
from compat.trial import CHECKS, Failed, Trial

_AT_ONCE = 2
_SHOWN_CHARS = 1500


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--drivers", type=Path, default=Path(__file__).with_name("drivers"))
    arguments = parser.parse_args()
    cases = [case for case in CASES if not arguments.words or any(word in case.name for word in arguments.words)]
    if not cases:
        parser.error("no case has such a name")

    def results(case: Case) -> list[str | Failed]:
        with tempfile.TemporaryDirectory() as folder, scripted_server.serve() as model:
            return list(Trial(case, arguments.drivers, Path(folder), model).results())

    # A shell's background job ignores SIGINT, and so would the server that a trial stops with it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _print_row("Agent", *CHECKS)
    print("|---" * (1 + len(CHECKS)) + "|")
    failures = []
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for case, found in zip(cases, pool.map(results, cases), strict=True):
            _print_row(case.name, *("FAILED" if isinstance(each, Failed) else each for each in found))
            failures += [(case, *pair) for pair in zip(CHECKS, found, strict=False) if isinstance(pair[1], Failed)]
    for case, check, failure in failures:
        print(f"\n{case.name}: {check}: {str(failure)[-_SHOWN_CHARS:]}", file=sys.stderr)
    return 1 if failures else 0


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


sys.exit(main())
