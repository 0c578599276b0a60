"""Codex. It takes its base URL from its configuration, which `-c` overrides."""

import json
import re
from pathlib import Path
from typing import Any

from tracestore.arguments import VolatileRule
from tracestore.dialects.neutral import dig
from tracestore.engine.support.coding_agents.profile import UUID, Handle, Launch, Profile, Route, read_settings
from tracestore.errors import InputError
from tracestore.files.parsing import parse_toml

_API = "https://api.openai.com/v1"
_CHATGPT = "https://chatgpt.com/backend-api/codex"
_SYSTEM_CONFIG = Path("/etc/codex/config.toml")
_MARKS = ("Codex CLI", "You are Codex", "<permissions instructions>")
_HANDLES = (
    Handle(
        r"\A(?:Chunk ID: \w+\n)?Wall time: .*\nProcess running with session ID (\d+)",
        quoted=(
            r"(?:running with session ID|Unknown process id) (\d+)",
            r'session_id\\*": ?(\d+)',
            r"<command_sessions>([^<\"]*)</",
        ),
        is_sorted=True,
        ended=r'"session_id": ?NAME\b.*\n(?:.*\n){1,2}Process exited|exited; poll to collect[\d ]* NAME\b',
    ),
    Handle(rf'\A\{{"agent_id":"({UUID})"', ended=r'NAME"(?:,"status")?:\{"(?:completed|errored)"'),
    Handle(rf'\A\{{"agent_id":"{UUID}","nickname":"(\w+)', quoted=(r'nickname\\*": ?\\*"(\w+)', rf"- {UUID}: (\w+)")),
)


def _volatile() -> list[VolatileRule]:
    texts = (
        r"(?<=<current_date>)[^<]*|(?<=<timezone>)[^<]*",
        r"\A(?:Chunk ID: \w+\n)?Wall time: [\d.]+ seconds|(?<=\nWall time: )[\d.]+(?= seconds\nOutput:)",
        r"(?<=\nOriginal token count: )\d+(?=\nOutput:)",
    )
    fields = ("client_metadata", "input.id", "input.internal_chat_message_metadata_passthrough")
    return [*(f"request.{field}" for field in fields), *map(re.compile, texts)]


def _redirected(launch: Launch, route: Route) -> list[str]:
    arguments = launch.arguments
    if "--oss" in arguments:
        return arguments
    config = _config(launch)
    provider = config.get("model_provider", "openai")
    if provider == "openai":
        key, upstream = "openai_base_url", config.get("openai_base_url") or _by_login(launch, config)
    else:
        key, upstream = f"model_providers.{provider}.base_url", dig(config, "model_providers", provider, "base_url")
    if not isinstance(upstream, str) or (url := route(upstream)) is None:
        return arguments
    # The last override wins, and those before a subcommand are dropped if it has any of its own.
    after = max((index for index, _ in _options(arguments, "-c", "--config")), default=0)
    return [*arguments[:after], "-c", f"{key}={json.dumps(url)}", *arguments[after:]]


def _by_login(launch: Launch, config: dict[str, Any]) -> str | None:
    """Where the built-in provider is, or None if the login is in a keyring, where we cannot tell its kind."""
    if launch.environment.get("CODEX_API_KEY") and not {"exec", "e"}.isdisjoint(launch.arguments):
        return _API
    login = read_settings(launch.folder("CODEX_HOME", ".codex") / "auth.json", json.loads)
    if not login:
        return _API if config.get("cli_auth_credentials_store", "file") == "file" else None
    mode = login.get("auth_mode") or ("apikey" if login.get("OPENAI_API_KEY") else "chatgpt")
    return _API if mode == "apikey" else _CHATGPT


def _config(launch: Launch) -> dict[str, Any]:
    """The layers that may choose a provider, merged. A project's own file may not."""

    home = launch.folder("CODEX_HOME", ".codex")
    profiles = [name for _, name in _options(launch.arguments, "-p", "--profile")]
    files = [_SYSTEM_CONFIG]
    if "--ignore-user-config" not in launch.arguments:
        files += [home / "config.toml", *(home / f"{name}.config.toml" for name in profiles)]
    config: dict[str, Any] = {}
    for path in files:
        config = _merged(config, read_settings(path, parse_toml))
    for _, override in _options(launch.arguments, "-c", "--config"):
        key, _, text = override.partition("=")
        try:
            value = parse_toml(f"value={text}")["value"]
        except (InputError, ValueError):
            value = text.strip().strip("\"'")
        for name in reversed(key.strip().split(".")):
            value = {name: value}
        config = _merged(config, value)
    return config


def _merged(lower: Any, upper: Any) -> Any:
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return upper
    return lower | {key: _merged(lower.get(key), value) for key, value in upper.items()}


def _options(arguments: list[str], short: str, long: str) -> list[tuple[int, str]]:
    """Each value of an option, with the index of the word that follows it."""
    found = []
    for index, word in enumerate(arguments):
        if word == "--":
            break
        if word in (short, long):
            found += [(index + 2, value) for value in arguments[index + 1 : index + 2]]
        elif word.startswith((short, f"{long}=")):
            found.append((index + 1, word.removeprefix(long).removeprefix(short).removeprefix("=")))
    return found


PROFILE = Profile(
    command="codex",
    package="@openai/codex",
    wrote=lambda prompt: any(mark in prompt for mark in _MARKS),
    volatile=_volatile,
    redirected=_redirected,
    incidental=(("GET", "/models"),),
    user_agent="codex",
    handles=_HANDLES,
)
