"""The public names are listed once, in a stub that serves type checkers and the running program alike."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest


@pytest.mark.parametrize("package", ["tracestore", "tracestore.engine"])
def test_a_program_has_the_names_that_a_type_checker_sees(package):
    module = import_module(package)
    statements = ast.parse(Path(module.__file__).with_suffix(".pyi").read_text()).body
    listed = [(statement.module, alias) for statement in statements for alias in statement.names]
    assert all(alias.asname == alias.name for _, alias in listed), "a stub exports only `NAME as NAME`"
    assert module.__all__ == sorted(alias.name for _, alias in listed)
    assert set(module.__all__) <= set(dir(module))
    starred = {}
    exec(f"from {package} import *", starred)
    assert all(starred[alias.name] is getattr(import_module(home), alias.name) for home, alias in listed)
    with pytest.raises(AttributeError, match="has no attribute 'nothing'"):
        module.nothing  # noqa: B018


def test_listing_the_names_imports_none_of_them():
    code = "import sys, tracestore.engine as e; old = {*sys.modules}; e.__all__, dir(e); print(*{*sys.modules} - old)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_importing_the_packages_loads_no_library():
    code = "import sys, tracestore.engine; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"msgspec", "duckdb", "tracestore.store"}.isdisjoint(loaded)
    assert not any(name.startswith("tracestore.engine.") for name in loaded)
