"""How the known programs are pointed at the proxy, and what is let vary in their requests."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from coding_agents import CODING_AGENTS, KEYS
from support import THOROUGH, cli
from tracestore.engine.diffs.volatile import Mask
from tracestore.engine.support.coding_agents import claude_code, codex, started_by, volatile_in
from tracestore.engine.support.coding_agents.profile import Launch


def redirected(profile, tmp_path, arguments, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    launch = Launch(arguments.split(), tmp_path / "project", {"HOME": str(tmp_path)})
    return " ".join(profile.redirected(launch, lambda url: f"via:{url}"))


CHOSEN = {".codex/config.toml": 'model_provider = "a"\nmodel_providers.a.base_url = "A"'}


@pytest.mark.parametrize(
    ("arguments", "files", "expected"),
    [
        ("exec hi", {}, '-c openai_base_url="via:https://api.openai.com/v1" exec hi'),
        ("", {".codex/auth.json": '{"tokens": {}}'}, '-c openai_base_url="via:https://chatgpt.com/backend-api/codex"'),
        ("", {".codex/config.toml": 'cli_auth_credentials_store = "keyring"'}, ""),
        ("exec -c x=1 hi", CHOSEN, 'exec -c x=1 -c model_providers.a.base_url="via:A" hi'),
        (
            "-cmodel_providers.a.base_url=B",
            CHOSEN,
            '-cmodel_providers.a.base_url=B -c model_providers.a.base_url="via:B"',
        ),
        (
            "--profile=p",
            {**CHOSEN, ".codex/p.config.toml": 'model_provider = "openai"\nopenai_base_url = "P"'},
            '-c openai_base_url="via:P" --profile=p',
        ),
        ("-c model_provider=ollama", CHOSEN, "-c model_provider=ollama"),
    ],
)
def test_codex_is_sent_where_its_configuration_says(tmp_path, arguments, files, expected):
    assert redirected(codex.PROFILE, tmp_path, arguments, files) == expected


def test_a_projects_settings_are_not_followed_before_claude_code_could_ask_for_trust(tmp_path):
    files = {"project/.claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": "P"}})}
    assert redirected(claude_code.PROFILE, tmp_path, "hi", files) == "hi"
    assert "via:P" in redirected(claude_code.PROFILE, tmp_path, "-p hi", files)


@pytest.mark.parametrize(
    ("command", "start"),
    [
        ("/bin/codex exec", 1),
        ("npx -y @openai/codex@1 exec", 3),
        ("npx -p @openai/codex codex exec", 4),
        ("ls codex", None),
        ("node agent.js codex", None),
    ],
)
def test_a_program_is_known_only_where_it_is_started(command, start):
    assert started_by(command.split()) == (start and (codex.PROFILE, start))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["claude", "codex", *["gemini"] * THOROUGH])
def test_only_what_the_user_says_to_a_real_program_counts(name, model, store, tmp_path, monkeypatch):
    agent = CODING_AGENTS[name]
    environment = agent.prepare(tmp_path / "home", model.server.url) | {"TRACESTORE_DIR": str(store.path)}
    (tmp_path / "project").mkdir()
    monkeypatch.chdir("project")
    subprocess.run(["git", "init", "-q"], check=True)
    Path(agent.prompt_file).write_text("Be brief.\n")
    model.server.script = [agent.shell("echo one"), agent.shell("echo two"), agent.done]
    # A wrapper script hides the program's name from the command.
    executable, *arguments = agent.command("Count to two")
    environment["PATH"] += f"{os.pathsep}{Path(executable).parent}"
    Path("../wrapper").write_text(f'exec {name} "$@"')
    cli("record", "--", "sh", "../wrapper", *arguments, env=environment | {"TZ": "Pacific/Kiritimati"}, installed=True)
    trace = store.trace("last")
    assert ["one" in trace.tool_calls[0].result, "two" in trace.tool_calls[1].result] == [True, True]
    assert trace.gaps == [] and model.server.tunnels == []

    Path("later.txt").write_text("It is listed, and so is its commit.")
    subprocess.run("git add . && git commit -qm later", shell=True, check=True, env=environment)
    keyless = {variable: value for variable, value in environment.items() if variable not in KEYS}
    cli("replay", "last", env=keyless | {"TZ": "Pacific/Pago_Pago"}, installed=True)  # Never the same date.
    assert len(model.requests) == 3

    kept = json.dumps(Mask(volatile_in(trace)).apply(trace.stored.model_calls[-1].request, ("request",)))
    assert all(said in kept for said in ("Be brief.", "Count to two", "echo two", trace.model_calls[0].model))
