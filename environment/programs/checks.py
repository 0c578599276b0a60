"""Whether a build is fit for use. Each check says what it found, or raises an InputError."""

import re
import subprocess
import tempfile

from workshop import COVERAGE, Workshop

from tracestore.engine.bundles.gcov.reader import open_reader
from tracestore.engine.bundles.programs.build import CoverageBuild, binary_of
from tracestore.errors import InputError

SMOKE_RUN_S_MAX = 30
FINDING = re.compile(r".*(?:ERROR: AddressSanitizer|: runtime error): .*")


def check(shop: Workshop) -> str:
    return _count_branches(shop) if shop.kind is COVERAGE else _smoke_run(shop)


def _count_branches(shop: Workshop) -> str:
    return f"{len(open_reader(CoverageBuild(shop.folder, shop.program)).keys):,} branches, as defined"


def _smoke_run(shop: Workshop) -> str:
    """Any exit status will do, as not every program knows --help. Only a linked runtime answers `help=1`."""
    binary = binary_of(shop.folder, str(shop.binary.relative_to(shop.folder)))
    with tempfile.TemporaryDirectory() as scratch:
        try:
            done = subprocess.run(
                [binary, "--help"],
                cwd=scratch,
                env={"ASAN_OPTIONS": "help=1:detect_leaks=0"},
                input="",
                capture_output=True,
                errors="replace",
                timeout=SMOKE_RUN_S_MAX,
            )
        except subprocess.TimeoutExpired as error:
            raise InputError(f"`--help` did not end within {SMOKE_RUN_S_MAX} s", str(binary)) from error
    if finding := FINDING.search(done.stderr):
        raise InputError(f"`--help` draws a report: {finding[0]}", str(binary))
    if done.returncode < 0:
        raise InputError(f"`--help` was killed by signal {-done.returncode}", str(binary))
    if "AddressSanitizer" not in done.stderr:
        raise InputError("it runs without AddressSanitizer, so the build ignored its flags", str(binary))
    return "runs under the sanitisers"
