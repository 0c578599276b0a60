"""From a source archive to a checked build, with a record of what it was made from."""

import json
import shutil
import subprocess
from pathlib import Path

import archives
import msgspec
from checks import check
from recipes import RECIPES, Recipe
from sources import Sources
from workshop import COVERAGE, Workshop

from tracestore.engine.bundles.programs.definition import PROGRAM_FILE
from tracestore.errors import InputError


class Record(msgspec.Struct):
    source_sha256: str
    pinned: bool
    compiler: str
    adjustments: list[str]
    supplied: dict[str, str]
    """The digest of each file that the user supplied."""

    def __str__(self) -> str:
        source = "pinned source" if self.pinned else f"UNPINNED source {self.source_sha256[:12]}"
        adjusted = [f"adjusted with {' '.join(self.adjustments)}"] if self.adjustments else []
        return "; ".join([source, *(f"supplied {name}" for name in self.supplied), self.compiler, *adjusted])


def provide(shop: Workshop, sources: Sources, supplied: Path | None) -> str:
    """Make the build, or check again the one that is there, and say how it stands."""
    if shop.record.exists():
        try:
            record = msgspec.json.decode(shop.record.read_bytes(), type=Record)
            return f"kept, {check(shop)}; {record}"
        except (InputError, msgspec.DecodeError) as error:
            raise InputError(f"{error}\n    Delete {shop.folder} to build it again") from error
    if shop.folder.exists() and not shop.log.exists():
        raise InputError(f"{shop.folder} was not made by this script. Move it away, or choose another --root")
    record = _make(shop, sources, supplied)
    try:
        found = check(shop)
    except InputError as error:
        raise InputError(f"{error}\n    It was made with: {record}") from error
    shop.record.write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
    return f"built, {found}; {record}"


def _make(shop: Workshop, sources: Sources, supplied: Path | None) -> Record:
    program, recipe = shop.program, RECIPES.get(shop.program.id, Recipe())
    compiler = _version(shop.compiler)
    shop.supplied = _supplied_files(shop, recipe, supplied)
    archive = sources.archive(program, recipe.debian)

    if shop.folder.exists():
        shutil.rmtree(shop.folder)
    try:
        archives.unpack(archive, shop.objects if recipe.in_place else shop.folder, recipe.inner)
    finally:
        shop.objects.mkdir(parents=True, exist_ok=True)
        shop.log.touch()  # It marks the folder as ours to replace.
    recipe.steps(shop)
    if shop.kind is COVERAGE:
        shop.stage_sources()
        # Configure's probes, and tools that make builds and then runs, leave profiles.
        for profile in list(shop.folder.rglob("*.gcda")):
            profile.unlink()
        if program.id not in RECIPES:
            # A replay looks here for a definition that is not shipped.
            (shop.folder / PROGRAM_FILE).write_text(json.dumps(program.to_json(), indent=2) + "\n")

    sha256, digests = archives.digest(archive), {path.name: archives.digest(path) for path in shop.supplied}
    return Record(sha256, sha256 == program.source.sha256, compiler, shop.adjustments, digests)


def _version(compiler: str) -> str:
    if shutil.which(compiler) is None:
        raise InputError(f"{compiler} is not installed. Install it, or name another with --cc or --sanitiser-cc")
    return subprocess.run([compiler, "--version"], capture_output=True, text=True).stdout.partition("\n")[0]


def _supplied_files(shop: Workshop, recipe: Recipe, supplied: Path | None) -> list[Path]:
    files = []
    for need in (need for need in recipe.needs if need.only in (None, shop.kind)):
        pattern = f"{shop.program.id}/{need.pattern}"
        found = sorted(supplied.glob(pattern)) if supplied else []
        if len(found) != need.count:
            advice = f"Give --supplied DIR, where {need.count} must match DIR/{pattern} (found {len(found)})"
            raise InputError(f"it needs {need.what}. {advice}")
        files += found
    return files
