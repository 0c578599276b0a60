"""Run a Python file of the user's, and trace what is wrong with its contents back to a line."""

import ast
import contextlib
import difflib
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from tracestore.engine.support.validation import Mistake, Place, as_mistake
from tracestore.errors import InputError
from tracestore.files.reading import as_utf8

T = TypeVar("T")


class UserFile:
    """A Python file that has been run, and the `names` that it defines."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._source = b""
        """The Python in which to look for a mistake's line. It is bytes, since it may declare another encoding."""
        self.names: dict[str, Any] = self._load(path)

    def _load(self, path: Path) -> dict[str, Any]:
        try:
            self._source = as_utf8(path.read_bytes())
        except OSError as error:
            raise InputError(str(error.strerror), str(path)) from None
        module = ModuleType(f"tracestore_spec_{path.stem}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module  # Dataclasses look their module up.
        if (folder := str(path.absolute().parent)) not in sys.path:  # As for a script, its neighbours can be imported.
            sys.path.insert(0, folder)
        with self.blamed():
            exec(compile(self._source, str(path), "exec"), vars(module))
        return vars(module)

    @contextlib.contextmanager
    def blamed(self, name: str | None = None) -> Iterator[None]:
        """Put whatever goes wrong down to the deepest line of this file that ran, or else to what `name` holds."""
        try:
            yield
        except (Exception, SystemExit) as error:
            raise self.blame(error, name) from None

    def blame(self, error: BaseException, name: str | None) -> InputError:
        """The error that `blamed` raises for this one."""
        if isinstance(error, SyntaxError):
            return InputError(f"SyntaxError: {error.msg}", error.filename or str(self.path), error.lineno)
        checked = as_mistake(error)
        mistake = checked or Mistake(f"{type(error).__name__}: {error}")
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == str(self.path)]
        if not lines:
            line = self._line_in_definition(mistake, name) if name else None
        elif checked and not isinstance(error, InputError):
            line = self._line_in_call(checked, lines[-1])
        else:
            line = lines[-1]
        return InputError(mistake.cause, str(self.path), line)

    def _line_in_definition(self, mistake: Mistake, name: str) -> int | None:
        tree = ast.parse(self._source)
        definitions = [statement for statement in tree.body if name in _defined(statement)]
        return _line(mistake, definitions[-1] if definitions else tree, [*definitions, tree])

    def _line_in_call(self, mistake: Mistake, line: int) -> int | None:
        """The line of the argument that a call refused, since a call may have many lines."""
        calls = (
            node for node in ast.walk(ast.parse(self._source)) if isinstance(node, ast.Call) and node.lineno == line
        )
        return next((_line(mistake, call, []) for call in calls), line)

    def read(self, name: str, convert: Callable[[Any], T]) -> T:
        with self.blamed(name):
            return convert(self.names[name])

    def hint(self, wanted: Iterable[str]) -> str:
        """Words that point out a name of the file's which is nearly one of these, or nothing."""
        choices = [name.upper() for name in wanted]
        close = [name for name in self.names if difflib.get_close_matches(name.upper(), choices, cutoff=0.8)]
        return f" (it has {close[0]})" if close else ""


def _defined(statement: ast.stmt) -> list[Any]:
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    return [getattr(statement, "name", None), *(getattr(target, "id", None) for target in targets)]


def _line(mistake: Mistake, value: ast.AST, elsewhere: list[ast.AST]) -> int | None:
    """The line of a mistake in a value. If the value is not spelt out that far, its word is looked for `elsewhere`."""
    node, rest = _follow(value, mistake.place)
    is_reached = mistake.place and (not rest or isinstance(node, ast.Dict))
    roots = [node] if is_reached else [node, *elsewhere]
    words = filter(None, [mistake.word, *(key for key in reversed(rest) if isinstance(key, str))])
    spelt = (one for word in words for root in roots for one in ast.walk(root) if _spelling(one) == word)
    return getattr(next(spelt, node), "lineno", None)


def _follow(node: ast.AST, place: Place) -> tuple[ast.AST, Place]:
    """The deepest node that a place leads to through dicts, lists and keywords, and the rest of the place."""
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        node = node.value
    for depth, key in enumerate(place):
        parts: dict[Any, ast.AST] = {}
        if isinstance(node, ast.Dict):
            parts = {_spelling(name): part for name, part in zip(node.keys, node.values, strict=True)}
        elif isinstance(node, ast.Call):
            parts = {keyword.arg: keyword.value for keyword in node.keywords}
        elif isinstance(node, ast.List | ast.Tuple) and not any(isinstance(one, ast.Starred) for one in node.elts):
            parts = dict(enumerate(node.elts))
        if key not in parts:
            return node, place[depth:]
        node = parts[key]
    # A name stands for a value whose parts are written somewhere else.
    return node, place[-1:] if isinstance(node, ast.Name) else []


def _spelling(node: ast.AST | None) -> object:
    """A keyword's name or a constant's value."""
    return getattr(node, "arg", getattr(node, "value", None))
