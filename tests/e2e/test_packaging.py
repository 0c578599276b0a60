"""Installed outside the checkout, as a user would."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from support import ROOT, THOROUGH, program
from tracestore.engine.demo.samples import write_samples

PACKAGES = {"tracestore": "tracestore", "engine": "tracestore/engine", "cli": "tracestore/cli"}
SHIPPED = (".py", ".pyi", ".json", ".html", ".css", ".js")
# As it was before the fixtures, since pip needs the user's certificates.
PIP_ENVIRONMENT = dict(os.environ)


@pytest.fixture(autouse=True)
def _keep_bytecode(monkeypatch):
    """Nothing is compiled as it is installed, so each process would compile all that it imports."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy, so that building leaves nothing in the checkout."""
    copy = tmp_path / "source"
    for folder in PACKAGES:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    write_samples(copy)
    return copy


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """It starts empty, so the first install shows that the declared dependencies are enough. The next reuses them."""
    venv.create(folder := tmp_path_factory.mktemp("venv"), symlinks=True)
    return folder


def install(environment, folder, requirement):
    tools = environment / "bin"
    pip = [sys.executable, "-m", "pip", "--python", tools / "python", "--quiet"]
    if (tools / "tracestore").exists():
        run(*pip, "uninstall", "--yes", "tracestore")
    constraints = ROOT / "environment" / "constraints.txt"
    run(*pip, "install", "--no-compile", "--constraint", constraints, requirement, env=PIP_ENVIRONMENT)
    for name in ("cli.py", "engine.py"):  # Users have modules of these names.
        (folder / name).write_text("raise SystemExit('the wrong module')")
    return tools


@pytest.mark.slow
def test_the_wheel_holds_every_module_under_one_name(source, environment, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source, env=PIP_ENVIRONMENT)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if name.endswith(SHIPPED)}
    samples = {path.relative_to(tmp_path / "clone").as_posix() for path in write_samples(tmp_path / "clone")}
    assert packed - {f"tracestore/{name}" for name in samples} == {
        f"{target}/{path.relative_to(ROOT / folder).as_posix()}"
        for folder, target in PACKAGES.items()
        for path in (ROOT / folder).rglob("*")
        if path.suffix in SHIPPED
    }
    tools = install(environment, tmp_path, wheel)
    assert "Open the report" in run(tools / "tracestore", "demo", cwd=tmp_path)
    run(tools / "tracestore", "demo", "--samples", cwd=tmp_path)
    assert all((tmp_path / name).read_bytes() == (ROOT / name).read_bytes() for name in samples)
    assert_it_imports_and_queries(tools, tmp_path)


def assert_it_imports_and_queries(tools, folder):
    command = [tools / "python", "-m", "tracestore", "--store", "imported"]
    run(*command, "import", ROOT / "fixtures" / "imports" / "tau_bench.json", cwd=folder)
    found = run(*command, "sql", "SELECT invariant FROM violations", "--csv", cwd=folder)
    assert found.split() == ["invariant", "terminates_within_budget"]


if THOROUGH:  # pip builds the same wheel from a clone.

    @pytest.mark.slow
    def test_an_install_from_git(source, environment, tmp_path):
        git = [program("git"), "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "source"]):
            run(*git, *words)
        assert_it_imports_and_queries(install(environment, tmp_path, f"git+{source.as_uri()}"), tmp_path)
