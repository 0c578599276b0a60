"""Claude Code, by itself or under claude-agent-sdk."""

import json
import re
from pathlib import Path

from tracestore.arguments import VolatileRule
from tracestore.dialects.neutral import dig
from tracestore.engine.support.coding_agents.claude_results import arranged
from tracestore.engine.support.coding_agents.profile import UUID, Handle, Launch, Profile, Route, read_settings

_VARIABLE = "ANTHROPIC_BASE_URL"
_MARKS = ("x-anthropic-billing-header:", "You are Claude Code", "built on Anthropic's Claude Agent SDK")
_HANDLES = (
    Handle(rf"/({UUID})/(?:tasks|tool-results)/"),  # The session.
    Handle(  # A command or a subagent in the background.
        rf"/{UUID}/tasks/(\w{{9,}})\.output",
        ended=r"<task-id>NAME</task-id>(?:\n<.*)*?\n<status>|Successfully stopped task: NAME",
    ),
    Handle(rf"/{UUID}/tool-results/([\w-]{{9,}})\."),  # An output that was too large to send.
    Handle(r"(?m)^agentId: (a[0-9a-f]{16})\b"),
)


def _volatile() -> list[VolatileRule]:
    texts = (
        r"(?<=\Ax-anthropic-billing-header:).*",
        r"(?<=Today's date is )\d{4}.\d\d.\d\d|(?<=Today's date: )\d{4}.\d\d.\d\d",
        r"(?m)(?<=^ - OS Version: ).*|(?<=^OS Version: ).*",
        r"(?<=<total_tokens>)\d+(?= tokens left)",
        r"(?<=</tool_uses><duration_ms>)\d+|(?<=\nduration_ms: )\d+(?=</usage>)",
        r"(?s)(?<=This is the git status at the start of the conversation\.).*?(?=\n</system-reminder>|\Z)",
    )
    cached = ("system", "tools", "messages.content")
    return [*(f"request.{field}.cache_control" for field in cached), *map(re.compile, texts)]


def _settings(launch: Launch) -> list[Path]:
    """The user's file, and then the project's, each overriding those before it."""
    project = launch.cwd / ".claude"
    user = launch.folder("CLAUDE_CONFIG_DIR", ".claude")
    return [user / "settings.json", project / "settings.json", project / "settings.local.json"]


def _redirected(launch: Launch, route: Route) -> list[str]:
    """Add `--settings` where a settings file names a base URL, since such a file overrides the environment."""
    flags = {word.partition("=")[0] for word in launch.arguments}
    user, *project = (dig(read_settings(path, json.loads), "env", _VARIABLE) for path in _settings(launch))
    # A project's settings wait for the user to trust the folder, unless there is no one to ask.
    is_unsure = any(project) and flags.isdisjoint(("-p", "--print"))
    if is_unsure or not flags.isdisjoint(("--settings", "--setting-sources")):
        return launch.arguments
    upstream = next(filter(None, [*reversed(project), user]), None)
    if not isinstance(upstream, str) or (url := route(upstream)) is None:
        return launch.arguments
    return ["--settings", json.dumps({"env": {_VARIABLE: url}}), *launch.arguments]


PROFILE = Profile(
    command="claude",
    package="@anthropic-ai/claude-code",
    wrote=lambda prompt: any(mark in prompt for mark in _MARKS),
    volatile=_volatile,
    variable=_VARIABLE,
    settings=_settings,
    # It takes any other host for a gateway, and turns off what a gateway may not support, such as tool search.
    as_if_unset=lambda launch: {"_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL": "1"},
    redirected=_redirected,
    incidental=(("HEAD", "/api/hello"), ("POST", "/messages/count_tokens")),
    user_agent="claude-cli",
    handles=_HANDLES,
    arranged=arranged,
)
