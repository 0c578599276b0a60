"""What a profile says of a program, and the helpers that profiles share."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tracestore.arguments import VolatileRule
from tracestore.errors import InputError
from tracestore.files.reading import read_text


class Launch(NamedTuple):
    """A program that is about to start."""

    arguments: list[str]
    """The words after its name."""
    cwd: Path
    environment: Mapping[str, str]

    def folder(self, variable: str, name: str) -> Path:
        """Return the folder that `variable` names, or else `name` in the home folder."""
        home = self.environment.get("HOME") or os.path.expanduser("~")  # noqa: PTH111 (It never raises.)
        return self.cwd / (self.environment.get(variable) or Path(home, name))


Route = Callable[[str], str | None]
"""Gives the URL at the proxy that stands for a base URL, or None if the proxy does not lead there."""

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class Handle(NamedTuple):
    """A kind of name that is made up in each run and given to the model, which may quote it in a later call."""

    made: str
    """A pattern whose group is the name, in the text of a tool's result."""
    quoted: tuple[str, ...] = ()
    """Patterns whose group holds such names, for a name so short that it may be any other number or word.

    They are tried on plain text and on JSON. With none, the name is taken for itself wherever it stands.
    """
    is_sorted: bool = False
    """Whether several names in a row are numbers in ascending order."""
    ended: str | None = None
    """A pattern of the text that tells of the end of work in the background, with NAME for the name.

    A tool's result is searched with its call's arguments on a line before it.
    """


class Profile(NamedTuple):
    """What recording and replay need to know of one coding agent."""

    command: str
    package: str
    """Its name at npm, by which `npx` starts it."""
    wrote: Callable[[str], bool]
    """Whether a system prompt is this program's."""
    volatile: Callable[[], list[VolatileRule]]
    """What varies between runs in the requests that it words itself."""
    variable: str | None = None
    """The variable that it reads its base URL from."""
    settings: Callable[[Launch], list[Path]] = lambda launch: []
    """The files in which the user may have set that variable."""
    as_if_unset: Callable[[Launch], dict[str, str] | None] = lambda launch: {}
    """Further variables that make it behave as it does when that one is not set, or None if none can."""
    redirected: Callable[[Launch, Route], list[str]] = lambda launch, route: launch.arguments
    """Its arguments, changed to send to the proxy what its own settings send elsewhere."""
    incidental: tuple[tuple[str, str], ...] = ()
    """The method and the end of the path of each request that it makes beside its model calls, and can do without."""
    user_agent: str = ""
    """Something in its User-Agent header, in lower case, by which those requests are known to be its own."""
    handles: tuple[Handle, ...] = ()
    arranged: Callable[[Any, Any], Any] = lambda item, recorded: item
    """Takes an item with several results and the recorded one of the same calls, and puts it in the recorded order."""
    listed: Callable[[Any, Any], Any] | None = None
    """Takes a request and its first recorded one, and puts what it lists by chance in the recorded order."""


def read_settings(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    """Return a file's settings. One that is missing or broken has none: the program itself will say what is wrong."""
    try:
        settings = parse(read_text(path))
    except (InputError, ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}
