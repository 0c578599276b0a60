"""A token that a library fetches is no gap and is never logged. A replay has a stand-in, and a fork a real one."""

import contextlib
import json

import boto3
import google.auth
import openai
import pytest
from azure import identity
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google import genai
from google.auth.exceptions import RefreshError
from raw_server import ASKED, Handler, serving

import tracestore
from support import stored_text
from tracestore import engine
from tracestore.capture.sign_ins import STAND_IN

TOKEN, SECRET = "a-token-of-no-shape", "a-secret-of-no-shape"
ROLE = "arn:aws:iam::123456789012:role/agent"
ASSUMED = f"""<AssumeRoleResponse><AssumeRoleResult><AssumedRoleUser><Arn>{ROLE}/one</Arn></AssumedRoleUser>
<Credentials><AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>{SECRET}</SecretAccessKey><SessionToken>{TOKEN}</SessionToken>
<Expiration>2099-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"""
GRANTED = {"access_token": TOKEN, "expires_in": 3600}


@pytest.fixture
def server(monkeypatch):
    for name, body in (("token", json.dumps(GRANTED)), ("sts", ASSUMED)):
        monkeypatch.setattr(Handler, name, lambda self, body=body: self.answer(body.encode()), raising=False)
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with serving() as served:
        yield served


def service_account(token_uri, folder, monkeypatch):
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    key = rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()
    account = {"type": "service_account", "project_id": "shop", "client_email": "a@shop.example", "private_key": key}
    (path := folder / "account.json").write_text(json.dumps(account | {"token_uri": token_uri}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(folder))


def ask_vertex(server):
    project, options = google.auth.default()[1], {"base_url": f"{server.url}/whole"}
    with genai.Client(vertexai=True, project=project, location="us-east5", http_options=options) as client:
        client.models.generate_content(model="gemini", contents=f"I am {project}")


def check_each_mode(agent, server, store, header, between=lambda: None):
    with store.run(capture=tracestore.Capture(http=["*"])) as run:
        agent()
    trace, made = store.trace(run.id), len(server.seen)
    assert (trace.gaps, trace.tool_calls) == ([], [])
    with engine.replay(store, run.id, live_model=True):
        agent()
    assert len(server.seen) == 2 * made and TOKEN in server.seen[-1][1][header]
    between()
    with engine.replay(store, run.id):
        agent()
    assert len(server.seen) == 2 * made
    logged = stored_text(store)
    assert "sign_in" in logged and not any(secret in logged for secret in (TOKEN, SECRET, STAND_IN))


@pytest.mark.slow
def test_google_replays_where_there_is_no_key(server, store, tmp_path, monkeypatch):
    service_account(f"{server.url}/token", tmp_path, monkeypatch)
    forget = lambda: monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS")  # noqa: E731
    check_each_mode(lambda: ask_vertex(server), server, store, "authorization", forget)


@pytest.mark.slow
def test_a_fetch_that_failed_fails_again(server, store, tmp_path, monkeypatch):
    service_account(f"{server.url}/denied", tmp_path, monkeypatch)
    with store.run(capture=True) as run, pytest.raises(RefreshError) as first:
        ask_vertex(server)
    with engine.replay(store, run.id), pytest.raises(RefreshError) as again:
        ask_vertex(server)
    assert (str(again.value), len(server.seen)) == (str(first.value), 1)


@pytest.mark.slow
def test_a_role_of_aws_by_profile_and_by_hand(server, store, tmp_path, monkeypatch):
    base = "[profile base]\naws_access_key_id=A\naws_secret_access_key=B"
    (config := tmp_path / "config").write_text(f"[profile role]\nrole_arn={ROLE}\nsource_profile=base\n{base}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", f"{server.url}/sts")

    def agent():
        session = boto3.Session(profile_name="role", region_name="us-east-1")
        with contextlib.closing(session.client("sts")) as sts:
            user = sts.assume_role(RoleArn=ROLE, RoleSessionName="one")["AssumedRoleUser"]["Arn"]
        with contextlib.closing(session.client("bedrock-runtime", endpoint_url=f"{server.url}/whole")) as bedrock:
            bedrock.invoke_model(modelId="m", body=json.dumps({"prompt": user}))["body"].read()

    check_each_mode(agent, server, store, "x-amz-security-token")


@pytest.mark.slow
def test_azure(server, store, tmp_path, certificate, monkeypatch):
    def described(self):
        base = f"https://{self.headers['host']}/token"
        found = {"token_endpoint": f"{base}/t", "authorization_endpoint": f"{base}/a", "issuer": f"{base}/v2.0"}
        self.answer(json.dumps(found).encode())

    def agent():
        options = {"authority": f"https://localhost:{authority.server_port}", "connection_verify": str(certificate)}
        with identity.ClientSecretCredential("token", "a", SECRET, disable_instance_discovery=True, **options) as user:
            provider = identity.get_bearer_token_provider(user, "https://models.example/.default")
            endpoint = f"{server.url}/whole"
            with openai.AzureOpenAI(
                azure_endpoint=endpoint, api_version="1", azure_ad_token_provider=provider
            ) as client:
                client.chat.completions.create(**ASKED)

    monkeypatch.setattr(Handler, "do_GET", described, raising=False)
    with serving(certificate) as authority:
        check_each_mode(agent, server, store, "authorization")
    assert len(authority.seen) == 2
