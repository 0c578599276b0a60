"""A suite: the scenarios of a file or a folder, or those given in Python."""

import ast
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tracestore.arguments import StrPath, as_list
from tracestore.engine.support.text import did_you_mean
from tracestore.engine.support.user_files import UserFile, first_mistake
from tracestore.errors import InputError

if TYPE_CHECKING:
    from tracestore.engine.support.data_files import Place
    from tracestore.engine.verdicts.expectations.definition import ScoredScenario

Suite: TypeAlias = "StrPath | Iterable[ScoredScenario | Mapping[str, Any]]"

STARTER = "starter"

_SUFFIXES = {".yaml", ".yml", ".toml"}

_Blame = Callable[["Place", str], InputError]


def suite_path(name: StrPath) -> Path:
    """`starter` is the pack that comes with tracestore, unless there is something of that name here."""
    return Path(__file__).with_name(STARTER) if name == STARTER and not Path(name).exists() else Path(name)


def is_suite(name: StrPath) -> bool:
    """Without running it. Any other Python file is a campaign's target."""
    path = suite_path(name)
    if os.path.isdir(path) or not _SUFFIXES.isdisjoint(map(str.lower, path.suffixes)):  # noqa: PTH112
        return True
    try:
        nodes = ast.walk(ast.parse(path.read_bytes()))
    except (OSError, ValueError, SyntaxError, RecursionError):
        return False
    names = {getattr(node, "id", None) or getattr(node, "name", None) for node in nodes}
    return "SCENARIOS" in names and names.isdisjoint(("SPACE", "make_scenario"))


def suite_files(path: Path) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112  It never raises.
        return [path]
    files = (file for file in sorted(path.rglob("*")) if not any(p[0] == "." for p in file.relative_to(path).parts))
    return [file for file in files if file.is_file() and is_suite(file)]


def load_scenarios(suite: Suite, *, names: Sequence[str] = (), tags: Sequence[str] = ()) -> list["ScoredScenario"]:
    """With `names`, which may be patterns, or `tags`: those that have one of the names and one of the tags."""
    if not isinstance(suite, str | os.PathLike):
        return chosen(list(_validated(suite, {}, lambda place, cause: InputError(cause))), names, tags)
    files = suite_files(suite_path(suite))
    return chosen([one for file in files for one in _read(file)], names, tags, os.fspath(suite))


def chosen(
    scenarios: list["ScoredScenario"], names: Sequence[str], tags: Sequence[str], source: str | None = None
) -> list["ScoredScenario"]:
    names, tags = as_list(names), as_list(tags)
    by_name: dict[str, ScoredScenario] = {}
    for scenario in scenarios:
        if by_name.setdefault(scenario.name, scenario) is not scenario:
            raise InputError(f"two scenarios are named {scenario.name!r}", source)
    if not scenarios:
        raise InputError("there are no scenarios", source)
    for name in names:
        if not any(_is_named(one, name) for one in by_name):
            raise InputError(f"no scenario is named {name!r}{did_you_mean(name, by_name)}", source)
    known = sorted({tag for scenario in scenarios for tag in scenario.tags})
    if unknown := [tag for tag in tags if tag not in known]:
        raise InputError(f"no scenario has the tag {unknown[0]!r}. The tags are: {', '.join(known) or 'none'}", source)
    named = [one for one in scenarios if not names or any(_is_named(one.name, name) for name in names)]
    if not (found := [one for one in named if not tags or not set(tags).isdisjoint(one.tags)]):
        raise InputError("no scenario has both one of those names and one of those tags", source)
    return found


def _is_named(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def scenarios_in(file: UserFile) -> list["ScoredScenario"]:
    if not isinstance(written := file.names.get("SCENARIOS"), list | tuple):
        raise InputError(
            f"it must define SCENARIOS as a list{file.hint(['SCENARIOS']) * (not written)}", str(file.path)
        )
    return list(_validated(written, {}, lambda place, cause: file.error("SCENARIOS", cause), file.path.parent))


def _read(path: Path) -> list["ScoredScenario"]:
    from tracestore.engine.support.data_files import Document

    if path.suffix == ".py":
        return scenarios_in(UserFile(path))
    document = Document(path)
    top = document.value
    is_list, has_list = isinstance(top, list), isinstance(top, dict) and "scenarios" in top

    def blame(place: "Place", cause: str) -> InputError:
        if has_list and len(place) > 1 and place[1] in top.get("defaults", ()) and place[1] not in written[place[0]]:
            place = ["defaults", *place[1:]]
        else:
            place = ["scenarios", *place] if has_list else place if is_list else place[1:]
        quoted = re.findall("`([^`]+)`", cause)
        return InputError(cause, str(path), document.line(place, quoted[0] if quoted else None))

    written: Any = top["scenarios"] if has_list else top if is_list else [top]
    if not top or not isinstance(written, list) or not written:
        raise InputError("it holds no scenarios: write one, a list of them, or a list under `scenarios`", str(path))
    if has_list and (other := [key for key in top if key not in ("scenarios", "defaults")]):
        cause = f"beside `scenarios` there can only be `defaults`, and not `{other[0]}`"
        raise InputError(cause, str(path), document.line([], str(other[0])))
    if not isinstance(defaults := top.get("defaults", {}) if has_list else {}, dict):
        raise InputError("`defaults` must hold fields", str(path), document.line(["defaults"], None))
    return list(_validated(written, defaults, blame, path.parent))


def _validated(
    written: Iterable[Any], defaults: dict[str, Any], blame: _Blame, folder: Path = Path()
) -> Iterator["ScoredScenario"]:
    from pydantic import ValidationError

    from tracestore.engine.verdicts.expectations.definition import ScoredScenario

    for number, one in enumerate(written):
        if not isinstance(one, Mapping | ScoredScenario):
            raise blame([number], f"scenario {number + 1} must have fields such as name and prompt")
        try:
            yield (
                ScoredScenario.model_validate({**defaults, **one}, context={"folder": folder})
                if isinstance(one, Mapping)
                else one
            )
        except ValidationError as error:
            place, cause = first_mistake(error)
            raise blame([number, *place], f"scenario {dict(one).get('name', number + 1)}: {cause}") from None
