"""Run a Python file of the user's, and trace what is wrong with its contents back to a line."""

import ast
import contextlib
import difflib
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from tracestore.errors import InputError

T = TypeVar("T")


class UserFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._text: str | bytes = ""
        self.names: dict[str, Any] = self._load(path)

    def _load(self, path: Path) -> dict[str, Any]:
        try:
            source = path.read_bytes()
        except OSError as error:
            raise InputError(str(error.strerror), str(path)) from None
        module = ModuleType(f"tracestore_spec_{path.stem}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module  # Dataclasses look their module up.
        if (folder := str(path.absolute().parent)) not in sys.path:  # As for a script, its neighbours can be imported.
            sys.path.insert(0, folder)
        with self.blamed():
            self._text = source.decode("utf-16") if source[:2] in (b"\xff\xfe", b"\xfe\xff") else source
            exec(compile(self._text, str(path), "exec"), vars(module))
        return vars(module)

    @contextlib.contextmanager
    def blamed(self, name: str | None = None) -> Iterator[None]:
        """Put whatever goes wrong down to the deepest line of this file that ran, or else to what `name` holds."""
        try:
            yield
        except (Exception, SystemExit) as error:
            raise self.blame(error, name) from None

    def blame(self, error: BaseException, name: str | None) -> InputError:
        if isinstance(error, SyntaxError):
            return InputError(f"SyntaxError: {error.msg}", error.filename or str(self.path), error.lineno)
        if type(error).__module__.startswith("pydantic") and hasattr(error, "errors"):
            return self.error(name, first_mistake(error)[1])
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        frames = traceback.walk_tb(error.__traceback__)
        if lines := [line for frame, line in frames if frame.f_code.co_filename == str(self.path)]:
            return InputError(cause, str(self.path), lines[-1])
        return self.error(name, cause) if name else InputError(cause, str(self.path))

    def read(self, name: str, convert: Callable[[Any], T]) -> T:
        with self.blamed(name):
            return convert(self.names[name])

    def error(self, name: str | None, cause: str) -> InputError:
        """It points at the word that `cause` quotes first, inside the definition of `name` if it is there."""
        tree = ast.parse(self._text)
        definitions = [statement for statement in tree.body if name and name in _defined(statement)]
        quoted = re.search(r"[`'](?:[^`']*\.)?([^`'\[]+)[^`']*[`']", cause)
        nodes = (node for root in (*definitions, tree) for node in ast.walk(root)) if quoted else ()
        spelt = (node for node in nodes if quoted and quoted[1] == getattr(node, "arg", getattr(node, "value", None)))
        found = next(spelt, definitions[-1] if definitions else None)
        return InputError(cause, str(self.path), getattr(found, "lineno", None))

    def hint(self, wanted: Iterable[str]) -> str:
        choices = [name.upper() for name in wanted]
        close = [name for name in self.names if difflib.get_close_matches(name.upper(), choices, cutoff=0.8)]
        return f" (it has {close[0]})" if close else ""


def first_mistake(error: Any) -> tuple[list[str | int], str]:
    """Of pydantic's ValidationError: the field's place, and what to say."""
    first = error.errors()[0]
    field = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"]).lstrip(".")
    cause = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return list(first["loc"]), f"in {field}, " * bool(field) + cause.replace("Field required", "it is missing")


def _defined(statement: ast.stmt) -> list[Any]:
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    return [getattr(statement, "name", None), *(getattr(target, "id", None) for target in targets)]
