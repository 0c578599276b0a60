"""Small programs of our own, built for coverage or with sanitisers, and bundles for them."""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import FIXTURES, ROOT, cli, program
from tracestore import engine

SOURCES = {
    "rpn": ROOT / "examples/bundles/rpn/rpn.c",
    "witness": FIXTURES / "programs/witness/witness.c",
    "brittle": FIXTURES / "programs/brittle/brittle.c",
}
SANITISED = "-O1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all"

_kept = tempfile.TemporaryDirectory(prefix="builds with spaces ")


def compile_in(folder, name, flags="-O0 --coverage", compiler="gcc-12"):
    folder.mkdir(parents=True)
    shutil.copy(SOURCES[name], folder)
    subprocess.run([program(compiler), "-g", "-w", *flags.split(), f"{name}.c", "-o", name], cwd=folder, check=True)
    return folder


@functools.cache
def coverage_build(name):
    """With its definition in it. Tests share it, and must not change it."""
    program("bwrap")
    folder = compile_in(Path(_kept.name, name), name)
    cli("bundle", "define", "--build", folder, "--binary", name, "--id", name, *["--stdin"] * (name != "witness"))
    return folder


def rpn_bundle(folder, inputs, **tool):
    """`inputs` maps a time in milliseconds to a text. A case's id is its time."""
    tool = {"tool": "typist", "family": "other", "budget_s": 10, "track": "fixed"} | tool
    with engine.BundleWriter(folder, program=coverage_build("rpn"), **tool) as bundle:
        for t_ms, text in inputs.items():
            bundle.add_input(text, t_ms=t_ms, id=f"t{t_ms}")
    return folder


def brittle_bundle(folder, *inputs):
    """A case's id is its input."""
    tool = {"tool": folder, "family": "other", "budget_s": 10, "track": "fixed"}
    with engine.BundleWriter(folder, program=coverage_build("brittle"), **tool) as bundle:
        for text in inputs:
            bundle.add_input(text, t_ms=0, id=text)
    return folder


def witness_bundle(folder, cases):
    """`cases` maps an id to a shell script, or to its members, among which `sh` is a script."""
    with engine.BundleWriter(
        folder, tool="w", family="other", program=coverage_build("witness"), budget_s=10
    ) as bundle:
        for case_id, case in cases.items():
            members = {"sh": case} if isinstance(case, str) else dict(case)
            members |= {"argv": ["sh", members.pop("sh")]} if "sh" in members else {}
            bundle.add(id=case_id, **{"t_ms": 0, "timeout_ms": 20_000} | members)
    return folder


def output_files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
