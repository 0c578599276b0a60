"""What we know of common coding agents: how to point each at the proxy, and what varies between its runs.

To add one, write a module with a `PROFILE`, and list it here.
"""

from collections.abc import Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

from tracestore.arguments import VolatileRule
from tracestore.engine.support.coding_agents import claude_code, codex, gemini_cli
from tracestore.engine.support.coding_agents.profile import Handle, Profile
from tracestore.errors import Unknown

if TYPE_CHECKING:
    from tracestore.traces import ModelCall, Trace

PROFILES = (claude_code.PROFILE, codex.PROFILE, gemini_cli.PROFILE)

_PACKAGE_RUNNERS = ("npx", "bunx", "pnpx", "pnpm", "yarn", "node")
# A program's first requests may be side questions, such as for a title, with a prompt of their own.
_CALLS_READ_MAX = 8
_ITEMS_READ_MAX = 4
# As `mktemp` and Python's `tempfile` name them, whichever program runs those.
_TEMPORARY_FILE = Handle(r"/(tmp\.[A-Za-z0-9]{10}|tmp[a-z0-9_]{8})(?!\w)")


def profiles_in(trace: "Trace") -> list[Profile]:
    """Return the known programs that a run holds, which are recognised by their system prompts."""
    prompts = set(map(_system_prompt, trace.stored.conversation_calls[:_CALLS_READ_MAX]))
    return [profile for profile in PROFILES if any(map(profile.wrote, prompts))]


def opening_call(trace: "Trace", profile: Profile) -> "ModelCall":
    """The first model call with the system prompt of a program that the run holds."""
    return next(call for call in trace.stored.model_calls if profile.wrote(_system_prompt(call)))


def handles_in(trace: "Trace") -> list[Handle]:
    return [*(handle for profile in profiles_in(trace) for handle in profile.handles), _TEMPORARY_FILE]


def volatile_in(trace: "Trace") -> list[VolatileRule]:
    """Return what varies in the requests of the known programs that a run holds."""
    calls = trace.stored.model_calls
    rules = [rule for profile in profiles_in(trace) for rule in profile.volatile()]
    return [*rules, *dict.fromkeys(path for call in calls for path in call.dialect.varying.client_ids)]


def _system_prompt(call: "ModelCall") -> str:
    try:
        opening = [turn for item in call.conversation()[:_ITEMS_READ_MAX] for turn in call.dialect.turns(item)]
        return "\n".join(turn.text for turn in [*call.instructions(), *opening] if turn.role == "system")
    except Unknown:  # Its history was lost.
        return ""


def started_by(argv: Sequence[str]) -> tuple[Profile, int] | None:
    """Return the known program that a command starts, and where in the command its arguments begin."""
    is_run_by_package = PurePath(argv[0]).name in _PACKAGE_RUNNERS
    for index, word in enumerate(argv if is_run_by_package else argv[:1]):
        if index and argv[index - 1] in ("-p", "--package"):  # The program's name is still to come.
            continue
        for profile in PROFILES:
            is_package = word == profile.package or word.startswith(f"{profile.package}@")
            if is_package or PurePath(word).name == profile.command:
                return profile, index + 1
        if index and not word.startswith("-") and word not in ("exec", "dlx"):
            break
    return None
