"""Gemini CLI, with an API key."""

import re
from pathlib import Path

from tracestore.arguments import VolatileRule
from tracestore.engine.support.coding_agents.gemini_skills import in_recorded_order
from tracestore.engine.support.coding_agents.profile import UUID, Handle, Launch, Profile, read_settings

_SYSTEM_DEFAULTS = Path("/etc/gemini-cli/system-defaults.json")
_DEFAULTS_VARIABLE = "GEMINI_CLI_SYSTEM_DEFAULTS_PATH"
_OTHER_LOGINS = ("GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI")
_MARKS = ("You are Gemini CLI", "CLI agent specializing in software engineering tasks")
_HANDLES = (
    Handle(
        r"(?m)^(?:Command (?:moved to|is running in) background\W+PID|Background PIDs): (\d+)",
        quoted=(r"\b(?:PIDs?:?|process ID) (\d+)", r'"pid\\*": ?(\d+)', r"(?:kill(?: -\w+)?|ps -p)((?: -*\d+)+)"),
        ended=r"\[PID NAME\] EXITED",
    ),
    Handle(rf"/tool-outputs/session-({UUID})/"),
    Handle(rf"/tool-outputs/session-{UUID}/([\w-]{{9,}})\.txt"),  # An output that was too large to send.
)


def _volatile() -> list[VolatileRule]:
    texts = (
        r"(?<=\nToday's date is ).*(?= \(formatted according to the user's locale\))",
        r"(?<=\nThe project's temporary directory is: ).*",
        r"(?<=\n- \*\*Directory Structure:\*\*\n)(?:\n*(?:Showing up to .*\n\n)?/.*(?:\n[│├└ ].*)*)+",
        r"(?m)(?<=^Process Group PGID: )\d+$|(?<=^Background PIDs: )[\d, ]+$",
        # Of a long output it keeps the last 32,000 characters, so the length of that id moves the cut.
        r"(?s)(?<=\n\.\.\. \[)[\d,]+ characters omitted\] .{0,100}?(?=.{31900}\nProcess Group PGID: )",
    )
    return list(map(re.compile, texts))


def _home(launch: Launch) -> Path:
    return launch.folder("GEMINI_CLI_HOME", "")


def _settings(launch: Launch) -> list[Path]:
    folders = [launch.cwd, *launch.cwd.parents, _home(launch)]
    return [_home(launch) / ".env", *(folder / ".gemini" / ".env" for folder in folders)]


def _as_if_unset(launch: Launch) -> dict[str, str] | None:
    """Make the login that it would infer its default, since with a base URL and no login it refuses to start."""
    environment = launch.environment
    if environment.get("GEMINI_SANDBOX") or not {"-s", "--sandbox"}.isdisjoint(launch.arguments):
        return None  # Its container cannot reach our loopback.
    # The file may have comments, so it is searched and not parsed.
    chosen = read_settings(_home(launch) / ".gemini" / "settings.json", lambda text: {"login": "selectedType" in text})
    if chosen.get("login") or any(environment.get(name) == "true" for name in _OTHER_LOGINS):
        return {}
    if not environment.get("GEMINI_API_KEY") or _DEFAULTS_VARIABLE in environment or _SYSTEM_DEFAULTS.exists():
        return None
    return {_DEFAULTS_VARIABLE: str(Path(__file__).with_name("gemini_defaults.json"))}


PROFILE = Profile(
    command="gemini",
    package="@google/gemini-cli",
    wrote=lambda prompt: any(mark in prompt for mark in _MARKS),
    volatile=_volatile,
    variable="GOOGLE_GEMINI_BASE_URL",
    settings=_settings,
    as_if_unset=_as_if_unset,
    incidental=(("POST", ":countTokens"),),
    user_agent="geminicli",
    handles=_HANDLES,
    listed=in_recorded_order,
)
