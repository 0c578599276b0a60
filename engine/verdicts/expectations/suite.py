"""A suite: the scenarios of a file or a folder, or those given in Python."""

import ast
import os
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tracestore.arguments import StrPath, as_list
from tracestore.engine.scenarios.setting import STARTER_FOLDER
from tracestore.engine.support.text import did_you_mean
from tracestore.engine.support.user_files import UserFile
from tracestore.engine.support.validation import Mistake, within
from tracestore.errors import InputError

if TYPE_CHECKING:
    from tracestore.engine.verdicts.expectations.definition import ScoredScenario

Suite: TypeAlias = "StrPath | Iterable[ScoredScenario | Mapping[str, Any]]"

STARTER = "starter"

_SUFFIXES = {".yaml", ".yml", ".toml"}
_NO_SCENARIOS = "it holds no scenarios: write one, a list of them, or a list under `scenarios`"


def suite_path(name: StrPath) -> Path:
    """Where a suite is. `starter` is the pack that comes with tracestore, unless something here has that name."""
    return STARTER_FOLDER if name == STARTER and not Path(name).exists() else Path(name)


def is_suite(name: StrPath) -> bool:
    """Whether a path holds scenarios, told without running it. Any other Python file is a campaign's target."""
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


def load_scenarios(
    suite: Suite, *, names: Sequence[str] = (), tags: Sequence[str] = (), may_name_files: bool = True
) -> list["ScoredScenario"]:
    """A suite's scenarios. `names`, which may be patterns, and `tags` keep those that have one of each.

    A stranger's YAML or TOML is read without `may_name_files`, since a protocol's file could be any Python.
    """
    if not isinstance(suite, str | os.PathLike):
        return chosen(_validated(suite, {}, Path()), names, tags)
    files = suite_files(suite_path(suite))
    return chosen([one for file in files for one in _read(file, may_name_files)], names, tags, os.fspath(suite))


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
        hint = "" if "SCENARIOS" in file.names else file.hint(["SCENARIOS"])
        raise InputError(f"it must define SCENARIOS as a list{hint}", str(file.path))
    with file.blamed("SCENARIOS"):
        return _validated(written, {}, file.path.parent)


def _read(path: Path, may_name_files: bool) -> list["ScoredScenario"]:
    from tracestore.engine.support.data_files import DataFile

    if path.suffix == ".py":
        return scenarios_in(UserFile(path))
    folder = path.parent if may_name_files else None
    with (file := DataFile(path)).blamed():
        top = file.value
        if isinstance(top, dict) and "scenarios" in top:
            return _with_defaults(top, folder)
        if not top:
            raise InputError(_NO_SCENARIOS)
        try:
            return _validated(top if isinstance(top, list) else [top], {}, folder)
        except Mistake as mistake:
            if not isinstance(top, list):
                mistake.place = mistake.place[1:]
            raise


def _with_defaults(top: dict[str, Any], folder: Path | None) -> list["ScoredScenario"]:
    """The scenarios of a file that lists them under `scenarios`, and may give them `defaults`."""
    written, defaults = top["scenarios"], top.get("defaults", {})
    if not isinstance(written, list) or not written:
        raise InputError(_NO_SCENARIOS)
    if other := [key for key in top if key not in ("scenarios", "defaults")]:
        raise Mistake(f"`{other[0]}` cannot be here: beside `scenarios` there can only be `defaults`")
    if not isinstance(defaults, dict):
        raise Mistake("it must hold fields", ["defaults"])
    try:
        return _validated(written, defaults, folder)
    except Mistake as mistake:
        number, *inside = mistake.place
        field = inside[0] if inside else mistake.word
        is_default = field in defaults and field not in written[int(number)]
        mistake.place = ["defaults", *inside] if is_default else ["scenarios", *mistake.place]
        raise


def _validated(written: Iterable[Any], defaults: dict[str, Any], folder: Path | None) -> list["ScoredScenario"]:
    from tracestore.engine.verdicts.expectations.definition import ScoredScenario

    scenarios = []
    for number, one in enumerate(written):
        name = one.get("name", number + 1) if isinstance(one, Mapping) else number + 1
        with within(number, subject=f"scenario {name}"):
            if isinstance(one, ScoredScenario):
                scenarios.append(one)
            elif isinstance(one, Mapping):
                scenarios.append(ScoredScenario.model_validate({**defaults, **one}, context={"folder": folder}))
            else:
                raise Mistake("it must have fields such as name and prompt")
    return scenarios
