"""What is logged about a command, and whether a logged one may be run again."""

import hmac
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from tracestore.dialects.neutral import dig
from tracestore.engine.workspace.git import git
from tracestore.errors import InputError
from tracestore.events import Command
from tracestore.traces import Trace
from tracestore.values import Plain, canonical, decode, encode
from tracestore.values.credentials import environment_secrets
from tracestore.values.redaction import PLACEHOLDER, Redactor, restored

# SDKs word their requests by the host that they think they talk to, so a replay needs these as they were.
_ENDPOINT_VARIABLES = (
    "OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "AZURE_OPENAI_ENDPOINT", "GOOGLE_GEMINI_BASE_URL",
)  # fmt: skip


def logged_argv(argv: Sequence[str], redactor: Redactor | None) -> Plain:
    """A word is redacted as the value of the flag before it."""
    words = encode(list(argv))
    flags = [word.lstrip("-") if word.startswith("-") else None for word in ["", *argv]]
    return words if redactor is None else [redactor.clean(word, flag) for word, flag in zip(words, flags, strict=False)]


def describe(
    run_id: str,
    argv: Sequence[str],
    cwd: Path,
    environment: Mapping[str, str],
    proxied: Sequence[str],
    redactor: Redactor | None,
    watched: Plain,
    sandbox: str | None,
) -> Command:
    """`watched` is how the folder stands, if it is watched."""
    variables = {name: environment[name] for name in (*_ENDPOINT_VARIABLES, *proxied) if environment.get(name)}
    words, folder, found = logged_argv(argv, redactor), encode(str(cwd)), encode(variables)
    if redactor is not None:
        folder, found = redactor.clean(folder), redactor.clean(found)
    commit, dirty = (watched.get("commit"), "is_dirty" in watched) if watched else git_state(cwd)
    return Command(
        argv=words,
        cwd=folder,
        commit=commit,
        dirty=dirty,
        variables=found or None,
        secrets=sorted(name for name in environment_secrets(environment).values() if name.isascii()) or None,
        proxied=list(proxied) or None,
        folder=watched,
        sandbox=sandbox,
        redact=[pattern.pattern for pattern in redactor.patterns] or None if redactor else None,
        signature=signature(run_id, words, folder, found or None, create=True),
    )


def is_own(trace: Trace) -> bool:
    """Whether this user recorded the run's command, on this machine."""
    command = trace.stored.command
    return command is not None and is_signed(command.signature, trace.id, command.argv, command.cwd, command.variables)


def is_signed(claimed: str | None, *signed: Plain) -> bool:
    expected = signature(*signed, create=False)
    return expected is not None and claimed is not None and hmac.compare_digest(expected.encode(), claimed.encode())


def recorded_command(trace: Trace, *, needs_folder: bool = True) -> tuple[list[str], Path]:
    """The words and the folder, if it is safe to run them."""
    command, name, advice = trace.stored.command, trace.id[:10], "Give the command to run after --"
    if command is None:
        how = "imported" if trace.origin == "imported" else "recorded from inside a program"
        raise InputError(f"the run {name} was {how}, so it has no command. {advice}")
    if not is_own(trace):
        shown = " ".join(map(str, command.argv)) if isinstance(command.argv, list) else command.argv
        raise InputError(
            f"the run {name} was not recorded by this user on this machine, so its command is not run unasked. "
            f"If you trust it, give it after --. It was: {shown}"
        )
    argv, cwd = decode(restored(command.argv)), Path(decode(restored(command.cwd)))
    if needs_folder and not cwd.is_dir() and dig(command.folder, "is_kept"):
        advice = "Its files were kept, so pass --files recorded"
    check_runnable(name, argv, cwd if needs_folder else None, advice)
    return argv, cwd


def recorded_folder(trace: Trace) -> Path | None:
    cwd = trace.stored.command and decode(restored(trace.stored.command.cwd))
    return Path(cwd) if isinstance(cwd, str) and Path(cwd).is_absolute() and "\0" not in cwd else None


def check_runnable(name: str, argv: Sequence[str], cwd: Path | None, advice: str) -> None:
    if any(map(PLACEHOLDER.search, argv)):
        raise InputError(f"the command of run {name} held a secret, which the log lacks: {shlex.join(argv)}. {advice}")
    if cwd is not None and not cwd.is_dir():
        raise InputError(f"the run {name} was recorded in {cwd}, which is gone. {advice}")


def git_state(cwd: Path) -> tuple[str | None, bool]:
    """The commit, and whether tracked files have changes that it lacks."""
    commit = (git(cwd, "rev-parse", "HEAD") or b"").decode().strip()
    return commit or None, bool(commit and git(cwd, "status", "--porcelain", "--untracked-files=no"))


def signature(*signed: Plain, create: bool) -> str | None:
    try:
        path = key_folder() / "key"
        if create and not path.exists():
            _create_key(path)
        return hmac.new(path.read_bytes(), canonical(list(signed)), "sha256").hexdigest()[:32]
    except (OSError, RuntimeError):  # With no home, a replay has to be given its command.
        return None


def make_key() -> None:
    signature(create=True)


def key_folder() -> Path:
    """Raises `RuntimeError` where there is no home."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "tracestore"


def _create_key(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".key-{os.getpid()}")
    draft.write_bytes(os.urandom(32))
    try:
        os.link(draft, path)  # Of recorders that start together, the first wins, and none sees half a key.
    except FileExistsError:
        pass
    finally:
        draft.unlink()
