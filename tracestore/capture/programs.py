"""Which of the programs that an agent starts may act unseen, since only Python's connections are watched."""

import contextlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

PYTHON = re.compile(r"python[\d.]*t?(?:\.exe)?")
IGNORES_PYTHONPATH = re.compile(r"-[bBdiOPqsuvx]*[EIS]")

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

# These exist to act on another system.
_CLIENTS = frozenset(
    "aws az gcloud gh gsutil kubectl mail mongosh mysql nc psql redis-cli scp sendmail sftp ssh".split()  # noqa: SIM905
)
_ASKS_OF_ITSELF = frozenset({"--version", "--help", "auth", "config", "configure", "get-access-token", "get-token"})
_OTHER_METHOD = r"[ =]?(?! |=|GET|HEAD)"
_SENDING_OPTION = {
    "curl": re.compile(rf" (?:-[fiLsSkv]*[dFT]|--(?:data|form|json|upload)|(?:-[fiLsSkv]*X|--request){_OTHER_METHOD})"),
    "wget": re.compile(rf" --(?:post-|body-|method{_OTHER_METHOD})"),
}
_RUNTIMES = frozenset("bun bunx cargo deno dotnet go java node npm npx perl php pnpm ruby tsx yarn".split())  # noqa: SIM905
_PYTHON_LAUNCHERS = ("uv", "uvx", "pixi", "rye", "micromamba", "mamba")
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_MAGIC = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


def is_python(program: str) -> bool:
    return program == sys.executable or PYTHON.fullmatch(PurePath(program).name) is not None


def ignores_environment(arguments: Sequence[str]) -> bool:
    """Whether a Python with these arguments skips the `sitecustomize` by which it would join a run."""
    for word in arguments:
        if IGNORES_PYTHONPATH.match(word):
            return True
        if word in ("-c", "-m") or word.endswith(".py"):  # The rest is the program's own.
            break
    return False


def acting_programs(words: Sequence[str]) -> Iterator[str]:
    """The names of the programs in a command that may reach another system. A Python is guarded, and so is not one."""
    for name, command in _simple_commands(words):
        if not (name in _LOCAL or is_python(name)) or (name == "git" and "push" in command):
            yield name


def sending_commands(words: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """The programs in a command that are meant to change something elsewhere, each with its words."""
    for name, command in _simple_commands(words):
        if name in _SENDING_OPTION:
            sends = bool(_SENDING_OPTION[name].search(" ".join(command)))
        else:
            sends = (name in _CLIENTS and _ASKS_OF_ITSELF.isdisjoint(command)) or (name == "git" and "push" in command)
        if sends:
            yield name, command


def other_language(words: Sequence[str], folder: Path, search_path: str | None) -> str | None:
    """The name of a program in a command that may be an agent and cannot be joined, such as node."""
    for name, command in _simple_commands(words):
        if is_python(name) and ignores_environment(command[1:]):
            return name
        if is_python(name) or name in _PYTHON_LAUNCHERS or name in _LOCAL:
            continue
        if name in _RUNTIMES or any(sending_commands(command)):
            return name
        found = shutil.which(str(folder / command[0]) if os.sep in command[0] else command[0], path=search_path)
        with contextlib.suppress(OSError), Path(found or os.devnull).open("rb") as file:
            line = file.readline(200)
            interpreters = {PurePath(word).name for word in os.fsdecode(line[2:]).split()}
            is_compiled = line.startswith(_MAGIC) and str(Path(file.name).parent) not in _SYSTEM_FOLDERS
            if is_compiled or (line.startswith(b"#!") and interpreters & _RUNTIMES):
                return name
    return None


def _simple_commands(words: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """Each program's name and words: those in a shell's script, if it can be read, or else the command itself."""
    name = PurePath(words[0]).name if words else ":"
    if name in _SHELLS and len(words) > 2 and re.fullmatch(r"-\w*c", words[1]):
        with contextlib.suppress(ValueError):
            for command in _commands_in(words[2]):
                yield from _simple_commands(command)
            return
    yield name, words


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
