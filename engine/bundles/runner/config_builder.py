"""Make a rig from a build."""

import hashlib
import os
import re
from pathlib import Path, PurePosixPath
from typing import Any

from tracestore.arguments import StrPath
from tracestore.engine.bundles.gcov.reader import open_ruler
from tracestore.engine.bundles.programs.build import CoverageBuild, binary_of, read_file
from tracestore.engine.bundles.programs.definition import Program
from tracestore.engine.bundles.runner.config import Isolation, Rig
from tracestore.engine.bundles.runner.rules import Rules
from tracestore.errors import InputError

BUILDS = Path("/opt/agent-software-testing/builds")
"""Where the toolchain image has them."""

_SOURCE = re.compile(r"(?i)\.(?:[ch](?:c|h|pp|xx|\+\+)?|[ly]{1,2}|ypp|inc|inl|ipp|tcc|def|s)$")


def coverage_rig(
    program: Program,
    build: StrPath | None,
    compile_root: StrPath | None,
    rules: Rules,
    isolation: Isolation,
    work: StrPath | None,
    lcov: bool = False,
) -> tuple[Rig, dict[str, str]]:
    """With the build's digests."""
    built = CoverageBuild(build or BUILDS / program.id / "gcov", program, compile_root)
    ruler, digest = open_ruler(built, lcov=lcov), built.digests["binary_sha256"]
    rig = Rig(built.folder, program.binary, digest, rules, isolation, _resolved(work))
    return rig._replace(ruler=ruler, objects=built.objects, prefix_strip=built.prefix_strip), built.digests


def sanitiser_rig(
    program: Program, build: StrPath | None, rules: Rules, isolation: Isolation, work: StrPath | None
) -> Rig:
    folder = Path(build or BUILDS / program.id / "asan-ubsan")
    relative = "/".join("obj-native" if part == "obj-gcov" else part for part in program.binary.split("/"))
    content = read_file(binary := binary_of(folder, relative))
    if b"__asan_" not in content or b"__ubsan_" not in content:  # It would pass cases that have a fault.
        raise InputError("it was not built with -fsanitize=address,undefined", str(binary))
    return Rig(folder.resolve(), relative, hashlib.sha256(content).hexdigest(), rules, isolation, _resolved(work))


def source_tree(rig: Rig, compile_root: StrPath | None) -> dict[str, Any]:
    """What tells the program's own frames from others, once the build has gone."""
    files = (Path(folder, name) for folder, _, names in os.walk(rig.build) for name in names if _SOURCE.search(name))
    root = os.path.abspath(compile_root) if compile_root else _as_compiled(rig)  # noqa: PTH100  It drops `..`.
    return {"root": root, "files": sorted(str(file.relative_to(rig.build)) for file in files)}


def _as_compiled(rig: Rig) -> str:
    """A compiler that was run through a link to the folder records the link's path."""
    texts = set(re.findall(rb"\0(/[^\x00-\x1f]+)(?=\0)", read_file(rig.build / rig.binary)))
    paths = {PurePosixPath(os.fsdecode(text)) for text in texts}
    folders = {str(folder) for path in paths for folder in (path, *path.parents) if ".." not in folder.parts}
    links = sorted(folder for folder in folders if os.path.realpath(folder) == str(rig.build))
    return links[0] if links and str(rig.build) not in links else str(rig.build)


def _resolved(work: StrPath | None) -> Path | None:
    return None if work is None else Path(work).resolve()
