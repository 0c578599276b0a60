"""Check a coverage build or a sanitiser build, and make the config that shards run it with."""

import hashlib
import os
import re
from pathlib import Path, PurePosixPath
from typing import Any

from tracestore.arguments import StrPath
from tracestore.engine.bundles.gcov.reader import open_reader
from tracestore.engine.bundles.programs.build import CoverageBuild, binary_of, read_file
from tracestore.engine.bundles.programs.definition import Program
from tracestore.engine.bundles.runner.config import BundleOptions, ShardConfig
from tracestore.errors import InputError

BUILDS = Path("/opt/agent-software-testing/builds")
"""Where the toolchain image has them."""

_SOURCE = re.compile(r"(?i)\.(?:[ch](?:c|h|pp|xx|\+\+)?|[ly]{1,2}|ypp|inc|inl|ipp|tcc|def|s)$")


def coverage_config(program: Program, options: BundleOptions) -> ShardConfig:
    built = CoverageBuild(options.build or BUILDS / program.id / "gcov", program, options.compile_root)
    return ShardConfig(
        build=built.folder,
        binary=program.binary,
        digests=built.digests,
        rules=options.rules,
        isolation=options.isolation,
        work=_resolved(options.work),
        reader=open_reader(built, lcov=options.lcov),
        objects=built.objects,
        prefix_strip=built.prefix_strip,
    )


def sanitiser_config(program: Program, options: BundleOptions) -> ShardConfig:
    folder = Path(options.build or BUILDS / program.id / "asan-ubsan")
    relative = "/".join("obj-native" if part == "obj-gcov" else part for part in program.binary.split("/"))
    binary = binary_of(folder, relative)
    content = read_file(binary)
    if b"__asan_" not in content or b"__ubsan_" not in content:  # It would pass cases that have a fault.
        raise InputError("it was not built with -fsanitize=address,undefined", str(binary))
    return ShardConfig(
        build=folder.resolve(),
        binary=relative,
        digests={"binary_sha256": hashlib.sha256(content).hexdigest()},
        rules=options.rules,
        isolation=options.isolation,
        work=_resolved(options.work),
    )


def source_tree(config: ShardConfig, compile_root: StrPath | None) -> dict[str, Any]:
    """What tells the program's own frames from others, once the build has gone."""
    files = (Path(folder, name) for folder, _, names in os.walk(config.build) for name in names if _SOURCE.search(name))
    root = os.path.abspath(compile_root) if compile_root else _as_compiled(config)  # noqa: PTH100  It drops `..`.
    return {"root": root, "files": sorted(str(file.relative_to(config.build)) for file in files)}


def _as_compiled(config: ShardConfig) -> str:
    """The build's folder as the binary spells it. A compiler that was run through a link records the link's path."""
    texts = set(re.findall(rb"\0(/[^\x00-\x1f]+)(?=\0)", read_file(config.build / config.binary)))
    paths = {PurePosixPath(os.fsdecode(text)) for text in texts}
    folders = {str(folder) for path in paths for folder in (path, *path.parents) if ".." not in folder.parts}
    links = sorted(folder for folder in folders if os.path.realpath(folder) == str(config.build))
    return links[0] if links and str(config.build) not in links else str(config.build)


def _resolved(work: StrPath | None) -> Path | None:
    return None if work is None else Path(work).resolve()
