"""A secret that a run shows beside its name is also kept out of the log where the run repeats it bare."""

import json
import sys
from pathlib import Path

import pytest

import tracestore
from support import calling, cli, script, stored_text
from tracestore import engine
from tracestore.events import Output
from tracestore.log.writer import Copies
from tracestore.recording.chunks import Chunker
from tracestore.recording.journal import GatheringJournal
from tracestore.values.redaction import PLACEHOLDER, Redactor, known, placeholders, restoring, run_redactor

SECRET = "Xk29" + "fjq01z"
SETTINGS = f"db:\n  password: {SECRET}\n"


@tracestore.tool
def read(path):
    return Path(path).read_text()


@tracestore.tool
def say(text, password=None):
    return f"I heard {text}"


@pytest.fixture(autouse=True)
def nothing_at_hand(monkeypatch):
    monkeypatch.setattr(placeholders, "_given_key", b"one user")
    yield
    restoring._by_digits.clear()
    restoring._by_lead.clear()


def having_seen(text):
    redactor = Redactor().for_run("run")
    assert redactor.scrub(text, "", []) != text
    return redactor


def replayed(store, run, agent):
    replaying = engine.replay(store, run.id, mode="compare")
    with replaying:
        agent()
    return replaying.report


def test_every_later_occurrence_has_the_same_placeholder_in_that_run_alone(store):
    Path("app.yaml").write_text(SETTINGS)
    with store.run() as run:
        history = [{"role": "user", "content": read("app.yaml")}]
        run.model_call("m", history, reply := f"Use {SECRET}.")
        run.model_call("m", [*history, {"role": "assistant", "content": reply}], "Done")
        say(f"postgres://app:{SECRET}@db"), say(f"login {SECRET}")
        with store.run():
            say(SECRET)
    text = stored_text(store)
    assert SECRET not in text and len(set(PLACEHOLDER.findall(text))) == 1
    with store.run() as other:
        other.output(SECRET)
    assert SECRET in stored_text(store)


def test_an_earlier_field_of_the_same_event_is_redacted_too(store):
    with store.run():
        say(f"try {SECRET}", password=SECRET)
    assert SECRET not in stored_text(store)


@pytest.mark.parametrize("word", ["postgres", "12345678", "my-database", "administrator", "password123", "s3cr3t"])
def test_what_may_be_an_ordinary_word_or_number_is_not_learned(word):
    assert having_seen(f"DB_PASSWORD={word}").clean(f"about {word}") == f"about {word}"


@pytest.mark.parametrize("secret", ["hunter22", "Tr0ub4dor&3", "9f86d081884c7d659a2feaa0c55ad015", "kQzXwPvRtLmNbHgF"])
def test_what_is_no_word_is_learned(secret):
    assert PLACEHOLDER.fullmatch(having_seen(f"DB_PASSWORD={secret}").clean(secret))


def test_a_longer_secret_that_starts_alike_is_replaced_whole():
    assert PLACEHOLDER.fullmatch(having_seen(SETTINGS).clean(f"{SECRET}more9", "password"))


def test_many_short_secrets_are_found_without_a_search_for_each():
    secrets = [f"Xk{number}fjq" + "z" * (number % 5) for number in range(100, 300)]
    redactor = having_seen("".join(f"DB_PASSWORD={secret}\n" for secret in secrets))
    assert len(redactor.found._searched) == known._SEARCHED_MAX
    assert all(secret not in redactor.clean(" " * shift + secret) for shift, secret in enumerate(secrets))


def test_a_stream_teaches_its_whole_secret_and_no_half_of_it():
    chunker = Chunker("call", redactor := Redactor().for_run("run"))
    text = f"the password is {SECRET}more9\nSo I typed {SECRET}more9 there"
    chunks = [chunk for piece in text for chunk in chunker.add(piece)] + chunker.flush()
    assert PLACEHOLDER.sub("*", "".join(chunk.value for chunk in chunks)) == "the password is *\nSo I typed * there"
    assert redactor.clean(SECRET) == SECRET


def test_a_stream_knows_the_secret_of_an_event_that_waits_to_be_written():
    journal = GatheringJournal(Copies(), Redactor(), "run", waits=True)
    journal.write(Output(value=SETTINGS))
    chunks = Chunker("call", journal.redactor).add(SECRET[:4], SECRET[4:], are_last=True)
    assert PLACEHOLDER.fullmatch("".join(chunk.value for chunk in chunks))


def test_an_imported_run_is_redacted_alike(store):
    asked, told = {"role": "user", "content": "Go"}, {"role": "tool", "tool_call_id": "call_1", "content": SETTINGS}
    messages = [asked, calling("read"), told, calling("shell", "call_2", f"It is {SECRET}", line=f"login {SECRET}")]
    Path("chat.json").write_text(json.dumps({"messages": messages}))
    store.import_files("chat.json")
    assert "login [redacted:" in stored_text(store) and SECRET not in stored_text(store)


@pytest.mark.parametrize("user", [b"one user", b"another user"])
@pytest.mark.parametrize("is_at_hand", [True, False])
def test_a_replay_matches_and_restores_a_repeated_secret(store, user, is_at_hand):
    def agent():
        heard.append(say(read("app.yaml").split()[-1]))

    Path("app.yaml").write_text(SETTINGS)
    heard = []
    with store.run() as run:
        agent()
    if not is_at_hand:
        Path("app.yaml").unlink()
    placeholders.use_key(user)
    report = replayed(store, run, agent)
    assert (report.ok, not report.placeholders, heard[0] == heard[1]) == (True, is_at_hand, is_at_hand)
    assert SECRET not in stored_text(store)


def test_a_secret_that_the_agent_itself_named_is_restored(store):
    def agent():
        heard.append([say("hello", password=SECRET), say(SECRET)])

    heard = []
    with store.run() as run:
        agent()
    assert replayed(store, run, agent).ok and heard[0] == heard[1]
    assert not replayed(store, run, lambda: (say("hello", password=SECRET), say(f"{SECRET}!"))).ok


@pytest.mark.parametrize("user", [b"one user", b"another user"])
def test_a_recording_that_has_the_repeat_in_the_open_still_matches(store, monkeypatch, user):
    def agent():
        say("hello", password=SECRET), say(SECRET)

    with monkeypatch.context() as patch:
        patch.setattr(run_redactor, "is_distinctive", lambda secret: False)
        with store.run() as run:
            agent()
    assert SECRET in stored_text(store)
    placeholders.use_key(user)
    assert replayed(store, run, agent).ok


@pytest.mark.slow
def test_a_command_that_prints_and_writes_it_bare_is_recorded_and_replayed_without_it(monkeypatch):
    Path("project").mkdir()
    monkeypatch.setenv("TRACESTORE_DIR", str(Path("runs").resolve()))
    monkeypatch.chdir("project")
    Path("app.yaml").write_text(SETTINGS)
    script("""
        import tracestore
        word = tracestore.tool(lambda path: open(path).read(), name="read")("app.yaml").split()[-1]
        assert "redacted" not in word
        print("using", word)
        open("notes.txt", "w").write(f"I used {word}\\n")
    """)
    cli("record", "--", sys.executable, "agent.py")
    cli("replay", "last", "--stdout")
    with tracestore.open() as store:
        assert "I used [redacted:" in stored_text(store) and SECRET not in stored_text(store)
