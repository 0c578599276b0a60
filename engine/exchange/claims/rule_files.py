"""A claim's spec and suite as members of an archive. Loading them reads nothing outside it."""

import hashlib
from pathlib import Path

from msgspec.structs import replace

from tracestore.archive.container import SPECS
from tracestore.archive.manifest import Claim
from tracestore.engine.verdicts.expectations.suite import suite_files, suite_path
from tracestore.engine.verdicts.protocols.formats.suffixes import protocol_suffix
from tracestore.errors import InputError


def with_copies(claim: Claim, folder: Path) -> Claim:
    """Copy a claim's files into the archive that is laid out in `folder`, and return it with their names there."""
    spec = claim.spec and _copy(Path(claim.spec), protocol_suffix(Path(claim.spec)) or ".py", folder)
    return replace(claim, spec=spec, suite=claim.suite and _copy_suite(claim.suite, folder))


def _copy_suite(name: str, folder: Path) -> str:
    """Of a folder only the files of scenarios go, numbered so that they keep their order."""
    if not (path := suite_path(name)).is_dir():
        return _copy(path, _suite_suffix(path), folder)
    files = {f"{n:04}{_suite_suffix(file)}": _read(file) for n, file in enumerate(suite_files(path))}
    member = f"{SPECS}/{_digest(repr(files).encode())}"
    (folder / member).mkdir(parents=True, exist_ok=True)
    for file, content in files.items():
        (folder / member / file).write_bytes(content)
    return member


def members_of(claim: Claim, names: list[str]) -> list[str]:
    """Those of these members that are the claim's spec or suite, or lie in it."""
    return [name for name in names if any(lies_in(name, place) for place in (claim.spec, claim.suite) if place)]


def lies_in(name: str, place: str) -> bool:
    return f"{name}/".startswith(f"{place}/")


def copied(folder: Path) -> list[str]:
    """The names of all the files that have been copied into `folder`."""
    return sorted(file.relative_to(folder).as_posix() for file in (folder / SPECS).rglob("*") if file.is_file())


def python_of(claim: Claim, folder: Path) -> list[str]:
    """The members whose code runs when the claim's files are loaded."""
    spec = [claim.spec] if claim.spec and not protocol_suffix(Path(claim.spec)) else []
    return sorted({*spec, *(name for name in members_of(claim, copied(folder)) if name.endswith(".py"))})


def without_python(claim: Claim, folder: Path) -> Claim:
    python = python_of(claim, folder)
    spec, suite = (
        None if any(lies_in(name, place or "") for name in python) else place for place in (claim.spec, claim.suite)
    )
    return replace(claim, spec=spec, suite=suite)


def _suite_suffix(path: Path) -> str:
    return ".py" if path.suffix == ".py" else ".toml" if ".toml" in map(str.lower, path.suffixes) else ".yaml"


def _copy(path: Path, suffix: str, folder: Path) -> str:
    content = _read(path)
    (folder / SPECS).mkdir(exist_ok=True)
    (folder / (name := f"{SPECS}/{_digest(content)}{suffix}")).write_bytes(content)
    return name


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(str(error.strerror), str(path)) from None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
