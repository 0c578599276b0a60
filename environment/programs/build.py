#!/usr/bin/env python3
"""Make and check the coverage and sanitiser builds of programs. Run it with a Python that has tracestore installed."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click
from debian_sources import Debian
from making import provide
from recipes import RECIPES
from sources import Sources
from workshop import COVERAGE, SANITISER, Kind, Workshop

from tracestore.engine.bundles.programs.definition import Program, known_programs, named_definition
from tracestore.errors import InputError

ROOT = "/opt/agent-software-testing/builds"
FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)


@click.command()
@click.argument("names", nargs=-1, metavar="[PROGRAM]...")
@click.option("--root", type=NEW_FOLDER, default=ROOT, show_default=True, help="Where the builds go.")
@click.option("--only", type=click.Choice([COVERAGE.name, SANITISER.name]), help="Make one of the two builds.")
@click.option("--archives", type=FOLDER, multiple=True, help="Find sources here by digest, and use no URL.")
@click.option("--from-debian", is_flag=True, help="Fetch sources through this machine's apt mirror, and use no URL.")
@click.option(
    "--substitute",
    multiple=True,
    metavar="ID[=FILE]",
    help="Build ID from an unpinned archive: FILE, or with --from-debian, Debian's of the same version.",
)
@click.option("--supplied", type=FOLDER, help="Holds ID/FILE for what no definition pins, such as krep's patches.")
@click.option("--cc", help=f"The coverage compiler. By default the first of: {', '.join(COVERAGE.compilers)}.")
@click.option("--sanitiser-cc", help=f"The other compiler. By default the first of: {', '.join(SANITISER.compilers)}.")
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count() or 1, help="For make. By default one per core.")
def main(
    names: Sequence[str],
    root: Path,
    only: str | None,
    archives: Sequence[Path],
    from_debian: bool,
    substitute: Sequence[str],
    supplied: Path | None,
    cc: str | None,
    sanitiser_cc: str | None,
    jobs: int,
) -> None:
    """Make and check ROOT/ID/gcov and ROOT/ID/asan-ubsan for each PROGRAM, or for all that are shipped.

    A PROGRAM is a shipped id, or the program.json of a program that builds with configure and make. A finished build
    is checked again and kept. The exit status is 1 if any build fails.
    """
    programs = list(map(_program, names)) or known_programs()
    substitutes = dict(_substitute(text, programs, from_debian) for text in substitute)
    chosen = {COVERAGE: cc, SANITISER: sanitiser_cc}
    compilers = {kind: _compiler(kind, name) for kind, name in chosen.items() if only in (None, kind.name)}
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        sources = Sources(archives, Debian(Path(scratch, "apt")) if from_debian else None, substitutes, Path(scratch))
        for program in programs:
            for kind, compiler in compilers.items():
                shop = Workshop(program, kind, root / program.id / kind.name, compiler, jobs)
                click.echo(f"{program.id} {kind.name}: ", nl=False)
                try:
                    click.echo(provide(shop, sources, supplied))
                except (InputError, OSError) as error:
                    click.echo(f"FAILED: {error}")
                    failed = True
    sys.exit(int(failed))


def _program(name: str) -> Program:
    if name not in RECIPES and not Path(name).exists():
        raise click.UsageError(f"{name} is neither a program.json nor one of: {', '.join(RECIPES)}")
    try:
        return named_definition(name).program
    except InputError as error:
        raise click.UsageError(str(error)) from error


def _substitute(text: str, programs: Sequence[Program], from_debian: bool) -> tuple[str, Path | None]:
    program_id, _, file = text.partition("=")
    if program_id not in [program.id for program in programs]:
        raise click.UsageError(f"--substitute names {program_id}, which is not among the programs to build")
    if not (Path(file).is_file() if file else from_debian):
        raise click.UsageError(f"--substitute {text} needs a FILE that exists, or no FILE and --from-debian")
    return program_id, Path(file).resolve() if file else None


def _compiler(kind: Kind, name: str | None) -> str:
    name = name or next(filter(shutil.which, kind.compilers), kind.compilers[0])
    return str(Path(name).absolute()) if os.sep in name else name  # Steps run in other folders.


if __name__ == "__main__":
    main()
