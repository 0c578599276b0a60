"""Whether a command can print a duration or a time of its own, or only shows what files hold."""

import re
import shlex
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import groupby
from pathlib import PurePosixPath
from typing import Literal

from tracestore.events import FileChanged
from tracestore.traces import Trace
from tracestore.values import to_text

Prints = Literal["files", "times", "anything"]

_COMMAND_CHARS_MAX = 4000
_READING_TOOL = re.compile(r"(?i)(?:read|view)(?:_?(?:many_|text_)?files?)?|grep(?:_search)?|search_file_content")
_READERS = re.compile(
    r"cat|head|tail|sed|[ef]?grep|rg|nl|less|more|cut|sort|uniq|wc|jq|diff|git (?:diff|grep|status)|cd|pwd|echo|true"
)
_CLOCKS = re.compile(r"date|stat|ls|git (?:log|show|blame|reflog)")
_SHELL = re.compile(r"\A\S*sh -l?c ")
_GIT_OPTIONS = re.compile(r"\bgit(?: --no-pager| -[cC] \S+)+")
_REDIRECTED = re.compile(r"""(?:>|\btee(?: -a)? ) *["']?([^\s;&|)"'\\]+)""")
_WORD = re.compile(r"""[^\s;&|<>()"'`:,=\\]+""")
_UNWATCHED = re.compile(r"(?:/tmp|/var|/proc|~|\$\w+)/.*|.*\.log")
"""The paths at which a run's programs write without the log showing it."""


@lru_cache(64)
def prints(tool: str, command: str) -> Prints:
    """What a call may print: only what `files` hold, clock `times` too, or `anything`."""
    if _READING_TOOL.fullmatch(tool):
        return "files"
    programs = _programs(command)
    if not programs or not all(_READERS.fullmatch(name) or _CLOCKS.fullmatch(name) for name in programs):
        return "anything"
    return "files" if all(map(_READERS.fullmatch, programs)) else "times"


def _programs(command: str) -> list[str]:
    """The programs of a shell's command line. There are none if it is more than a plain list of them."""
    if "$(" in command or "`" in command or len(command) > _COMMAND_CHARS_MAX:
        return []
    line = _GIT_OPTIONS.sub("git", _SHELL.sub("", command)).replace("\n", " ; ")
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        parts = [list(words) for is_gap, words in groupby(lexer, lambda word: not word.strip(";&|()")) if not is_gap]
    except ValueError:
        return []
    return [" ".join(words[:2]) if words[0] == "git" else PurePosixPath(words[0]).name for words in parts]


class OwnFiles:
    """The files that some runs wrote, by name. Those may hold what their programs printed."""

    def __init__(self, traces: Iterable[Trace]) -> None:
        self._folders: set[str] = set()
        paths: list[str] = []
        for trace in traces:
            paths += [to_text(change.path) for change in trace.of_type(FileChanged)]
            paths += [path for call in trace.tool_calls for path in _REDIRECTED.findall(to_text(call.args))]
            if trace.command:
                self._folders.add(f"{to_text(trace.command.cwd)}/")
        self._names = {PurePosixPath(path).name for path in paths} - {"", "null"}

    def is_read_by(self, command: str, output: str) -> bool:
        """Whether a command reads one of these files.

        A search or a diff names its files at the start of its output's lines, and not in its command.
        """
        for folder in self._folders:  # A project may itself be in the temporary folder.
            command = command.replace(folder, "")
        words = _WORD.findall(command)
        if any(map(_UNWATCHED.fullmatch, words)):
            return True
        paths = [*words, *re.findall(r"(?m)^(?:\+\+\+ )?([^\s:]+)(?::|$)", output)]
        if any(not self._names.isdisjoint(path.split("/")) for path in paths):
            return True
        patterns = [PurePosixPath(word).name for word in words if "*" in word]
        return any(fnmatchcase(name, pattern) for pattern in patterns for name in self._names)
