"""Gemini CLI, with an API key."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from tracestore.engine.profiles.profile import Launch, Profile

if TYPE_CHECKING:
    from tracestore.engine.diffing.volatile import Rule

_MARKS = ("You are Gemini CLI", "CLI agent specializing in software engineering tasks")


def _volatile() -> "list[Rule]":
    texts = (
        r"(?<=\nToday's date is ).*(?= \(formatted according to the user's locale\))",
        r"(?<=\nThe project's temporary directory is: ).*",
        r"(?<=\n- \*\*Directory Structure:\*\*\n)(?:\n*(?:Showing up to .*\n\n)?/.*(?:\n[│├└ ].*)*)+",
        r"(?m)(?<=^Process Group PGID: )\d+$|(?<=^Background PIDs: )[\d, ]+$",
    )
    return list(map(re.compile, texts))


def _home(launch: Launch) -> Path:
    return launch.folder("GEMINI_CLI_HOME", "")


def _settings(launch: Launch) -> list[Path]:
    folders = [launch.cwd, *launch.cwd.parents, _home(launch)]
    return [_home(launch) / ".env", *(folder / ".gemini" / ".env" for folder in folders)]


PROFILE = Profile(
    command="gemini",
    package="@google/gemini-cli",
    wrote=lambda prompt: any(mark in prompt for mark in _MARKS),
    volatile=_volatile,
    variable="GOOGLE_GEMINI_BASE_URL",
    settings=_settings,
    incidental=(":countTokens",),
)
