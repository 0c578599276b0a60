"""Which of the programs that an agent starts may do a tool's work, out of the mocks' sight."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from tracestore.capture.effects import is_python

_SHELLS = frozenset({"sh", "bash", "dash", "zsh"})
_KEYWORDS = frozenset("! { } if then elif else fi while until do done exec time".split())  # noqa: SIM905
_ASSIGNMENT = re.compile(r"\w+=")

# These only compute, or touch files. An agent's own Python may do as much without leaving a gap.
_LOCAL = frozenset(
    """
    : [ awk basename cat cd chmod cmp command cp cut date df diff dirname du echo exit export false file find for git
    grep gzip head hostname id jq ln ls lsb_release lscpu md5sum mkdir mktemp mv nproc nvidia-smi printenv printf ps pwd
    readlink realpath rg rm rmdir sed seq set sha256sum sleep sort stat stty sw_vers sysctl tail tar tee test touch tr
    true uname uniq unzip wc which whoami
    """.split()  # noqa: SIM905
)


def acting_programs(words: Sequence[str]) -> Iterator[str]:
    """The names of the programs in a command that may reach another system. A Python is guarded, and so is not one."""
    name = PurePath(words[0]).name if words else ":"
    if name in _SHELLS and len(words) > 2 and re.fullmatch(r"-\w*c", words[1]):
        try:
            commands = _commands_in(words[2])
        except ValueError:
            yield name
            return
        for command in commands:
            yield from acting_programs(command)
    elif not (name in _LOCAL or is_python(name)) or (name == "git" and "push" in words):
        yield name


def _commands_in(script: str) -> list[list[str]]:
    tokens = shlex.shlex(re.sub(r"\d?>&\d|&>", ">", script), posix=True, punctuation_chars="();|&`\n")
    tokens.whitespace, tokens.whitespace_split, tokens.commenters = " \t", True, ""
    commands: list[list[str]] = [[]]
    for token in tokens:
        if token and not token.strip(tokens.punctuation_chars):
            commands.append([])
        elif commands[-1] or not (token in _KEYWORDS or _ASSIGNMENT.match(token)):
            commands[-1].append(token)
    return commands
