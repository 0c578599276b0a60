"""Which base URLs the proxy serves, and how it keeps to the user's own proxy settings."""

import json
import sys
from pathlib import Path

import pytest
from raw_server import ASKED, CHAT, is_signed, serving

from support import cli
from tracestore.engine.running.proxies.routes import Routes, automatic_changes, bypassing
from tracestore.engine.running.proxies.upstream import users_proxy
from tracestore.engine.support.coding_agents.profile import Launch
from tracestore.errors import InputError

AWS = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
KEYS = {"AWS_ACCESS_KEY_ID": "AKIDOFTHEPROXY", "AWS_SECRET_ACCESS_KEY": "a-made-up-secret"}


@pytest.mark.parametrize(
    ("environment", "argv", "expected"),
    [
        ({"OLLAMA_HOST": "box.invalid"}, ["agent"], ["http://box.invalid:11434"]),
        ({"OLLAMA_HOST": "[::1]:8"}, ["agent"], ["http://[::1]:8"]),
        ({"OLLAMA_HOST": "0.0.0.0"}, ["agent"], []),
        ({"OLLAMA_HOST": "[no"}, ["agent"], []),
        ({"OLLAMA_HOST": "127.0.0.1"}, ["sh", "-c", "ollama serve & agent"], []),
        ({AWS: "http://box.invalid", **KEYS}, ["agent"], ["http://box.invalid"]),
        ({AWS: "http://box.invalid"}, ["agent"], []),
        ({AWS: "https://box.invalid", **KEYS}, ["agent"], []),
        ({"ANTHROPIC_BEDROCK_BASE_URL": "https://box.invalid", **KEYS}, ["agent"], ["https://box.invalid"]),
    ],
)
def test_a_variable_is_pointed_only_where_its_programs_go_on_working(environment, argv, expected):
    routes = Routes("http://127.0.0.1:1", "/")
    list(automatic_changes(routes, Launch(argv[1:], Path.cwd(), environment), argv, [], may_go_live=True))
    assert list(routes.by_upstream()) == expected


def test_each_list_of_hosts_to_bypass_stays_the_users():
    assert bypassing({"NO_PROXY": "*"}) == {"no_proxy": "*", "NO_PROXY": "*"}
    assert bypassing({"NO_PROXY": "a", "no_proxy": "b"}) == {"no_proxy": "b,127.0.0.1", "NO_PROXY": "a,127.0.0.1"}


def test_the_users_proxy_is_chosen_as_other_programs_choose_it(monkeypatch):
    monkeypatch.setenv("https_proxy", "127.0.0.1:9")
    monkeypatch.setenv("http_proxy", "socks4://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "10.0.0.0/8, *.a.invalid,.b.invalid,c.invalid:8,[::1],")
    direct = ["10.1.2.3", "x.a.invalid", "B.invalid", "c.invalid:8", "[::1]:8"]
    assert [users_proxy(f"https://{host}/v1") for host in direct] == [None] * 5
    assert {users_proxy(f"https://{host}") for host in ("192.0.2.1", "xa.invalid", "c.invalid")} == {
        "http://127.0.0.1:9"
    }
    with pytest.raises(InputError, match="is socks4"):
        users_proxy("http://d.invalid")


@pytest.mark.slow
@pytest.mark.parametrize("bypassed", ["", "*"])
def test_a_request_goes_on_through_the_users_proxy_unless_it_is_bypassed(bypassed, monkeypatch):
    code = "import os, sys, urllib.request as u; u.urlopen(os.environ['OPENAI_BASE_URL'] + sys.argv[1], b'%s')"
    with serving() as model, serving() as users_proxy:
        monkeypatch.setenv("OPENAI_BASE_URL", url := f"http://localhost:{model.server_port}/whole")
        monkeypatch.setenv("http_proxy", users_proxy.url)
        monkeypatch.setenv("all_proxy", "socks://127.0.0.1:9")
        monkeypatch.setenv("no_proxy", bypassed)
        monkeypatch.setenv("NO_PROXY", bypassed)
        cli("record", "--", sys.executable, "-I", "-c", code % json.dumps(ASKED), CHAT)
    paths = [[path for path, *_ in server.seen] for server in (model, users_proxy)]
    assert paths == ([[f"/whole{CHAT}"], []] if bypassed else [[], [url + CHAT]])


@pytest.mark.slow
def test_a_request_to_bedrock_is_signed_for_where_it_goes(store, monkeypatch):
    code = """import botocore.session
client = botocore.session.Session().create_client("bedrock-runtime", "us-east-1")
client.converse(modelId="a/m:0", messages=[{"role": "user", "content": [{"text": "hi"}]}])"""
    with serving() as model:
        for name, value in {AWS: f"{model.url}/whole", "AWS_EC2_METADATA_DISABLED": "true", **KEYS}.items():
            monkeypatch.setenv(name, value)
        cli("record", "--", sys.executable, "-I", "-c", code)
    assert is_signed(*model.seen[0], *KEYS.values())
    assert [call.model for call in store.trace("last").model_calls] == ["a/m:0"]
    for name in (AWS, *KEYS):
        monkeypatch.delenv(name)
    assert "1 model call from the log" in cli("replay", "last").stderr
