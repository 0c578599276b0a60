"""Real coding agents, unedited and with no flag, on a tree that the user goes on editing. The model is scripted."""

import shutil
from pathlib import Path

import pytest

import tracestore
from coding_agents import CODING_AGENTS, KEYS
from projects import FIX, TEST, git, listening, new_project, snapshot
from support import THOROUGH, cli, newest

# test_replay_fit.py records and replays Gemini CLI too.
AGENTS = ["claude", "codex", "mini", "smolagents", *["gemini"] * THOROUGH]
# These take seconds to start, so by default they stop after the first replay.
SLOW = [CODING_AGENTS[name] for name in ("mini", "smolagents", "gemini")]


@pytest.fixture(params=AGENTS)
def agent(request):
    return CODING_AGENTS[request.param]


def said_and_done(trace):
    replies = [(one.model, one.reply.text, one.input_tokens, one.output_tokens) for one in trace.model_calls]
    return replies, [(call.tool, call.args) for call in trace.tool_calls]


@pytest.mark.slow
def test_record_replay_and_fork(agent, model, store, tmp_path, quick_imports):
    folder, outside = new_project(tmp_path / "project"), tmp_path / "outside"
    (folder / (agent.prompt_file or "AGENTS.md")).write_text("Be brief.\n")
    environment = agent.prepare(tmp_path / "home", model.server.url) | {"TRACESTORE_DIR": str(store.path)}
    commands = [FIX, "git commit -am 'Fix add'", TEST, f"echo ran >> {outside}; echo ran >> ~/note"]
    model.server.script = [*map(agent.shell, commands), agent.done]

    def run(*words, cwd=folder, keys=True, **options):
        given = {name: value for name, value in environment.items() if keys or name not in KEYS}
        return cli(*words, cwd=cwd, env=given, agent_crashes=True, **options)

    run("record", "--keep-files", "--", *agent.command("Fix add."))
    recorded = store.trace("last")
    assert [(change.path, change.change) for change in recorded.file_changes] == [("calc.py", "modified")]
    assert (
        recorded.gaps == [] and outside.read_text() == "ran\n" and git("log", "--oneline", cwd=folder).count("\n") == 2
    )

    if agent.history:
        run("--store", history := tmp_path / "history", "import", "--from", agent.history)
        with tracestore.open(history) as other:
            [imported] = other.traces()
            assert said_and_done(imported) == said_and_done(recorded) and imported.gaps == []
            assert (imported.task, imported.project) == ("Fix add.", str(folder))
            other.merge(store.path)
            assert other.sql("SELECT sum(input_tokens) FROM runs").fetchall() == [(recorded.input_tokens,)]

    (folder / "calc.py").write_text("Later work.\n")
    before, asked = snapshot(tmp_path), len(model.requests)
    assert " matches " in run("replay", "last", keys=False).stderr and len(model.requests) == asked
    assert snapshot(tmp_path) == before
    if agent in SLOW and not THOROUGH:
        return

    with listening() as (address, seen):
        invented = [FIX.replace("a + b", "b + a"), f"curl -s http://{address}/; rm -r {folder}/test_* {outside}"]
        model.server.script = [*map(agent.shell, [FIX, invented[0].replace("a - b", "a + b"), invented[1]]), agent.done]
        second = next(call for call in recorded.model_calls if call.seq > recorded.file_changes[0].seq)
        run("fork", "last", "--at", second.seq, "--message", "Swap them.", "--keep", kept := tmp_path / "kept")
    assert "return b + a" in (kept / "calc.py").read_text() and not (kept / "test_calc.py").exists() and seen == []
    assert "+    return b + a" in run("diff", recorded.id, newest(store, "fork").id, status=1).stdout
    shutil.rmtree(kept)

    assert snapshot(tmp_path) == before
    test = folder / "test_calc.py"
    test.write_text(test.read_text().replace("5)", "6)"))
    said = run("replay", "last", status=1).stderr.partition("tracestore: running")[2]
    assert "5 != 6" in said and "changed since the recording: test_calc.py" in said

    run("archive", archive := tmp_path / "run.zip", "last")
    shutil.rmtree(folder)
    (empty := Path("empty")).mkdir()
    assert " matches " in run("--store", archive, "replay", "last", "--files", "recorded", cwd=empty).stderr
