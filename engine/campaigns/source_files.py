"""The user's files that a campaign rests on: to tell whether they have changed, and to send them to a cluster."""

import ast
import contextlib
import hashlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

from tracestore.engine.scenarios.setting import Setting

_FILE_BYTES_MAX = 16 << 20  # What is larger is an interpreter or a model, rather than source.
_FILES_MAX = 2000
_DATA = (".json", ".csp", ".aut")
_CODE = (".py", ".csp", ".aut")


def source_files(setting: Setting, others: Sequence[str] = ()) -> dict[str, bytes]:
    """The target, the spec, the command's scripts, and what they name as data or import, installed libraries aside."""
    named = [setting.target, setting.spec, setting.policy_file, *setting.command, *others]
    waiting = [Path(setting.path(name)) for name in named if name and Path(name).suffix[1:].isalpha()]
    roots = list(dict.fromkeys([*(path.parent for path in waiting), Path(setting.cwd)]))
    modules = [name for flag, name in pairwise(setting.command) if flag == "-m"]
    waiting += (path for module in modules for path in _files_of(module, roots))
    found: dict[str, bytes] = {}
    for path in waiting:
        with contextlib.suppress(OSError, ValueError, SyntaxError, RecursionError):
            if str(path) not in found and len(found) < _FILES_MAX and path.stat().st_size <= _FILE_BYTES_MAX:
                content = found[str(path)] = path.read_bytes()
                waiting += _neighbours(ast.parse(content), roots) if path.suffix == ".py" else ()
    return found


def digested(setting: Setting, files: Iterable[str], others: Sequence[str] = ()) -> list[str]:
    """The source files that are surely inputs. Other data may be the agent's output, so it counts only if read."""
    named = {setting.path(name) for name in (setting.target, setting.spec, *others)}
    return [path for path in files if path in named or path.endswith(_CODE)]


def digest(files: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(content).digest() for content in files)).hexdigest()[:16]


def _neighbours(tree: ast.Module, roots: list[Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.endswith(_DATA):
            yield from (root / node.value for root in roots)
        modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        modules += [node.module] if isinstance(node, ast.ImportFrom) and node.module and not node.level else []
        for module in modules:
            yield from _files_of(module, roots)


def _files_of(module: str, roots: list[Path]) -> Iterator[Path]:
    name = module.partition(".")[0]
    if name == "tracestore" or name in sys.stdlib_module_names or not name.isidentifier():
        return
    with contextlib.suppress(ImportError, ValueError):  # The target may have put its project on the path.
        if (spec := find_spec(name)) and (places := [*(spec.submodule_search_locations or ()), spec.origin]):
            found = Path(places[0] or ".").absolute()
            roots = [*roots, found.parent] if {"site-packages", "dist-packages"}.isdisjoint(found.parts) else roots
    for root in roots:
        yield from (root / f"{name}.py", *sorted((root / name).rglob("*.py")))
