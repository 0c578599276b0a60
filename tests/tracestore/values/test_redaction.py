"""Secrets stay out of the log."""

import contextlib
import json
import random
import string
from collections import OrderedDict
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracestore
from support import indexed_text, stored_text
from tracestore.recording.chunks import Chunker
from tracestore.values import encode
from tracestore.values.redaction import Redactor, shapes
from tracestore.values.redaction.agreement import agree
from tracestore.values.redaction.finding import in_text

# Put together here, so that no scanner takes this file for a leak.
TAIL = "Zq7" + "x4Kp9Lm2" * 5
KEYS = [prefix + TAIL for prefix in shapes.KEY_PREFIXES if prefix not in ("AKIA", "ASIA", "eyJ", "SG.")]
KEYS += ["AKIA" + "Q7" * 8, "ASIA" + "Q7" * 8, "eyJ" + "hbGciOiJub25l" + ".eyJ" + "zdWIiOjF9" + ".c2ln"]
SECRET = "s3cr3t" + "Value9001x"

HOLDERS = [
    {"Authorization": f"Bearer {SECRET}"},
    {"proxy-authorization": f"Basic {SECRET}"},
    {"authorization": SECRET},
    {"x-api-key": SECRET},
    {"X-Auth-Token": [SECRET]},
    {"Cookie": f"theme=dark; id={SECRET}"},
    type("RequestsCookieJar", (dict,), {})(id=SECRET),
    {"Cookies": OrderedDict(id=SECRET)},
    {"PRIVATE-TOKEN": SECRET, "Ocp-Apim-Subscription-Key": SECRET, "private_key": SECRET, "token": SECRET * 2},
    {"password": f"a {SECRET} phrase!", "passwd": SECRET},
    json.dumps({"password": f"&{SECRET}!"}),
    f"Authorization: {SECRET * 2}",
    f"redis://:p@{SECRET}@localhost",
    {"set-cookie": [f"id={SECRET}; HttpOnly"]},
    [("Authorization", f"Bearer {SECRET}")],
    [(b"x-api-key", SECRET.encode())],
    [{"name": "Cookie", "value": f"id={SECRET}"}],
    {1: 2, "client_secret": SECRET},
    {"accessToken": SECRET},
    {"aws_secret_access_key": SECRET},
    json.dumps({"headers": {"Authorization": f"Token {SECRET}"}}),
    json.dumps(json.dumps({"api_key": SECRET})),
    repr({"password": SECRET}),
    f"GET / HTTP/1.1\r\nCookie: id={SECRET}\r\nHost: here",
    f"curl -H 'Authorization: Bearer {SECRET}' localhost",
    f"localhost/path?access_token={SECRET}&page=2",
    f"postgres://app:{SECRET}@localhost/db",
    f"OPENAI_API_KEY\t=\t{SECRET}",
    f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}AAAA\nBBBB\n-----END RSA PRIVATE KEY-----",
    b"\xff\xfe Authorization: Bearer " + SECRET.encode(),
    f"\ud800 Bearer {SECRET}",
]


@tracestore.tool
def echo(value):
    return value


@tracestore.tool
def fail(message):
    raise RuntimeError(message)


def redacted(value, redactor=None):
    redactor, places = redactor or Redactor(), []
    plain = encode(value)
    return redactor.scrub(plain, "value", places) if redactor.suspects(msgspec.json.encode({"v": plain})) else plain


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("around", ["{}", "key:\n{}.", '"{}"', "é{}é", r"line\n{}", "a%20{}"])
def test_well_known_keys(key, around):
    got = redacted(around.format(key))
    assert key[-12:] not in got
    assert got.startswith(around.partition("{}")[0] + "[redacted:key:")


@pytest.mark.parametrize("holder", HOLDERS, ids=range(len(HOLDERS)))
def test_headers_cookies_and_named_secrets(holder):
    once = redacted(holder)
    assert SECRET not in repr(tracestore.values.decode(once))
    assert "[redacted:" in repr(tracestore.values.decode(once))
    assert Redactor().scrub(once, "value", []) == once


@pytest.mark.parametrize(
    "value",
    [
        {"cookie": "chocolate chip", "authorization": "approved by the manager", "password": "required"},
        {"required": ["password", "email_address2"], "prior_authorization": "PA-2024-0017-000123"},
        {
            "authorization": "Basic coverage approved",
            "invalid_token": "Identifier12345",
            "has_password": "not_configured",
        },
        {"cookies": {"flavour": "chocolate"}, "url": "http://localhost:8080?email=someone@example.com"},
        "Authorization: key personnel only",
        {"max_tokens": 1000, "next_page_token": "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA", "token": "hello"},
        "pip install sk-learn-and-all-of-its-friends; risk-0123456789012345678901234; the bearer of bad news",
        "password = read_password_from_the_file(path)\napi_key = settings.OPENAI_API_KEY",
        "550e8400-e29b-41d4-a716-446655440000 https://localhost:8080/a@b ASIAN",
    ],
)
def test_ordinary_text_is_left_alone(value):
    assert redacted(value) == value


_words = st.sampled_from(
    ["Authorization", "cookie", "Set-Cookie", "api_key", "API-KEY", "id_token", "secretKey", "password", "cookies",
     "passwd", "private_key", "token", "subscription-key",
     "Bearer ", "Basic ", ": ", "=", '"', "'", "\\", "\t", " ", "\n", "a=b", "://u:", "@", "é",
     SECRET, KEYS[0], KEYS[-2]]
)  # fmt: skip
_texts = st.lists(_words, min_size=1, max_size=5).map("".join)


@pytest.mark.slow
@settings(max_examples=1500)
@given(st.one_of(_texts, st.dictionaries(_texts, _texts, max_size=1), st.tuples(_texts, _texts)))
def test_the_quick_look_never_misses_what_the_rules_would_replace(value):
    plain = encode(value)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tracestore.values.redaction.finding.may_hold_credential", lambda data: True)
        thorough = Redactor().scrub(plain, "value", [])
    assert redacted(value) == thorough


@pytest.mark.parametrize("start", ["$2b$12$", "$6$salt$", "$APR1$", "$argon2id$v=19$", "abc8Q~", "AIza"])
def test_the_quick_look_sees_hashes_and_short_keys(start):
    assert TAIL[8:32] not in redacted(f"see {start}{TAIL[:32]} there")


@pytest.mark.parametrize("start", ["glpat-", "gldt-", "jina_", "usage_count_of_the_last_glpat-"])
def test_the_quick_look_sees_a_key_with_no_digit_and_no_long_run_of_letters(start):
    assert "qVsuHX" not in redacted(f"see {start}qVsuHXjoPtgfjS_oITGpp there")


@pytest.mark.parametrize("tail", ["xfWiPcjUqcip-nkmxtLD", "HcFQATjpAx-PnrzrlBes", "mxvb_RXUOgvdHBQNAzq9"])
def test_a_key_whose_pieces_are_as_long_as_words_by_chance(tail):
    assert tail[:4] not in redacted(f"see glpat-{tail} there")


@pytest.mark.parametrize(
    "key",
    [
        "glpat-" + "eklqrywAHIZSjKv_tbel",
        "glrt-" + "HjhjsdsnomY-QQKJwzBM",
        "ghr_" + "UpiPWvnLmUibjORUacACnhdkzEiaxPen",
        "pa-" + "cDyL8Lk9-jP78qKqbVdHN-YggKH6f8XyRLr",
        "al-" + "CRWHDVAjpveHpn-arrqjVGupGou_H6AMu0Yd6rrjCsb",
        "re_" + "6GQEX1pE_WsqRkzzDnuehokiuqRwdbuva",
        "rnd_" + "SISjngOvqdmgcznrovncgXliivYO",
        "key-" + "refalyczuiylpo5z9zqafafaljgyzdar",
        "fc-" + "ffee7991403608700878452109b26024",
        "hf_" + "PksxjsndzGlxbenaYmfXgpLJDrewizqeJJ",
        "sk-" + "ioGQk-Ubueoeg_QkVJEHDB",
    ],
)
def test_a_key_that_is_word_like_by_chance_is_redacted_and_agrees_with_a_log_that_has_it_open(key):
    logged = redacted(f"see {key} there")
    assert key[-8:] not in logged and agree(f"see {key} there", logged)


def test_no_random_key_with_a_vendors_own_prefix_is_missed():
    draws, alphabet = random.Random(0), string.ascii_letters + string.digits + "-_"
    keys = ["glpat-" + "".join(draws.choices(alphabet, k=20)) for _ in range(4000)]
    assert [key for key in keys if not in_text(key)] == []


@pytest.mark.parametrize(
    "name",
    [
        "github_pat_validation_helper_for_v2",
        "glpat-this-is-not-a-real-one",
        "hf_GPT2LMHeadModelWithValueHead",
        "rnd_SampleWithoutReplacementFast",
        "al-khwarizmi-and-the-9th-century-of-algebra-ii",
    ],
)
def test_a_name_that_begins_as_a_key_does_is_left_alone(name):
    assert in_text(name) == []


@pytest.mark.parametrize("text", ["a12132fc-739b-4ac3-82bb-0d7e19c4a5f6", f"Ew6Zk1W8qj{TAIL}=="])
def test_ids_and_signatures_are_not_searched(text):
    assert not Redactor().suspects(msgspec.json.encode({"v": text}))


def test_variables_are_named_and_may_be_set_at_any_time(monkeypatch):
    redactor = Redactor()
    assert redacted('pa"ss phrase é', redactor) == 'pa"ss phrase é'
    monkeypatch.setenv("DB_PASSWORD", 'pa"ss phrase é')
    monkeypatch.setenv("SHORT_TOKEN", "elevenchars")
    monkeypatch.setenv("MAX_TOKENS", "1000000000000")
    monkeypatch.setenv("SSH_KEY", "/home/someone/.ssh/id_ed25519")
    monkeypatch.setenv("KEYBOARD", "international")
    monkeypatch.setenv("TOKEN_URL", "international")
    assert redacted("pa%22ss%20phrase%20%C3%A9", redactor) == "[redacted:env:DB_PASSWORD]"
    kept = "elevenchars 1000000000000 /home/someone/.ssh/id_ed25519 international"
    assert redacted(f'pa"ss phrase é {kept}', redactor) == f"[redacted:env:DB_PASSWORD] {kept}"


def test_placeholders_are_stable_and_tell_secrets_apart():
    assert redacted(KEYS[0]) == redacted(KEYS[0]) != redacted(KEYS[1])


def test_no_write_path_leaks(tmp_path, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "from-the-environment")
    leak = f"{KEYS[0]} from-the-environment ACME-1234"
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": [{"role": "user", "content": leak}], leak: leak}))
    with tracestore.open("runs", redact=[r"ACME-\d+"]) as store:
        with contextlib.suppress(RuntimeError), store.run(leak, campaign=leak, task=leak, tags={leak: leak}) as run:
            assert echo(leak) == leak
            run.message("user", leak)
            run.state(leak, data=leak.encode())
            for turns in (1, 2, 3):
                run.model_call("m", {"messages": [leak] * turns, "system": leak * 2, leak: [leak]}, leak)
            run.output({leak: {leak}})
            fail(leak)
        store.label(run.id, False, note=leak)
        assert store.import_files("chat.jsonl").runs == 1
        trace = store.trace(run.id)
        assert [len(call.request["messages"]) for call in trace.model_calls] == [1, 2, 3]
        assert trace.events[1].redacted == ["args.value"]
    everything = stored_text(store) + indexed_text(store)
    assert not [part for part in leak.split() if part in everything]
    assert "[redacted:env:SERVICE_TOKEN]" in everything


def test_a_secret_split_across_chunks_is_found(store):
    @tracestore.tool
    def stream():
        yield from ("The key is " + KEYS[0][:9], KEYS[0][9:25], KEYS[0][25:] + " and", " that is all.")

    with store.run() as run:
        assert KEYS[0] in "".join(stream())
    result = store.trace(run.id).tool_calls[0].result
    assert "".join(result) == redacted(f"The key is {KEYS[0]} and that is all.")
    assert len(result) == 4


@pytest.mark.slow
def test_a_long_stream_is_logged_as_it_goes_and_still_scanned_joined(store):
    text = "".join(f"{'word ' * 700}{KEYS[number]} " for number in range(20))

    @tracestore.tool
    def stream():
        yield from (text[start : start + 7].encode() for start in range(0, len(text), 7))
        assert len(store.trace(run.id).tool_calls[0].result) > 5000

    with store.run() as run:
        list(stream())
    assert b"".join(store.trace(run.id).tool_calls[0].result).decode() == redacted(text)


STREAMED = [
    f"Use {KEYS[0]} now",
    f"Authorization: Bearer {SECRET}\nok",
    f"Cookie: a=b; id={SECRET}\nok",
    "The phrase is open sesame please, he said.",
    f"-----BEGIN PRIVATE KEY-----\n{SECRET}AAAA\nB {SECRET}\n-----END PRIVATE KEY-----\nok",
]


@given(st.sampled_from(STREAMED), st.lists(st.integers(0, 90), max_size=40), st.booleans())
def test_a_stream_cut_anywhere_is_redacted_as_its_whole_text_is(monkeypatch, text, cuts, as_deltas):
    monkeypatch.setenv("DOOR_PASSWORD", "open sesame please")
    pieces = [text[start:stop] for start, stop in pairwise([0, *sorted(cuts), None])]
    chunker = Chunker("call", Redactor())
    chunks = [chunk for piece in pieces for chunk in chunker.add({"delta": piece} if as_deltas else piece)]
    values = [chunk.value["delta"] if as_deltas else chunk.value for chunk in chunks + chunker.flush()]
    assert ("".join(values), len(values)) == (redacted(text), len(pieces))
    assert redacted(text) != text


def test_only_an_unfinished_word_is_held_back():
    chunker = Chunker("call", Redactor())
    assert [len(chunker.add(piece)) for piece in ("one ", "tw", "o", " three", "\n")] == [1, 0, 0, 2, 2]


@pytest.mark.parametrize(
    "text", ["token" + "\\" * 50_000 + " x", "eyJ-" * 50_000, "password: x " + "sk-" * 50_000], ids=range(3)
)
def test_awkward_text_does_not_hang_the_scan(text):
    assert redacted(text) == text


def test_a_pattern_that_matches_our_own_ids_does_not_break_history():
    with tracestore.open("runs", redact=[r"\d+"]) as store, store.run() as run:
        for turns in (1, 2, 3):
            run.model_call("m", ["call 555"] * turns, "ok")
    assert [len(call.messages) for call in store.trace(run.id).model_calls] == [1, 2, 3]


def test_redaction_can_be_turned_off_and_a_bad_pattern_is_refused():
    with tracestore.open("runs", redact=False) as store, store.run() as run:
        run.output(KEYS[0])
    assert store.trace(run.id).output == KEYS[0]
    with pytest.raises(tracestore.InputError, match="not a regular expression"):
        tracestore.open("runs", redact=["("])


def test_each_of_thousands_of_learned_tokens_is_found_wherever_it_starts():
    redactor, tokens = Redactor(), [f"tok{number:05}-{number * 7919:x}" for number in range(2000)]
    for token in tokens:
        redactor.learn(token.ljust(12, "z"))
    for place, token in enumerate(tokens[::97]):
        assert token not in redacted(f"{'.' * place}{token.ljust(12, 'z')}", redactor)
    assert not redactor.suspects(b'"tok00005 and other words"')
