"""Fixtures that every test may use, and what keeps one test from another."""

import contextlib
import gc
import os
import signal
from pathlib import Path

import pytest
import scripted_server
from hypothesis import HealthCheck, settings

import in_process
import tracestore
from support import ROOT

HELPERS = ROOT / "tests" / "helpers"
KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "ANTHROPIC_OPEN_TELEMETRY": "false",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OTEL_SDK_DISABLED": "true",
}

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
gc.set_threshold(20_000)  # Every framework is imported here, which makes a collection slow.
# A shell starts a background job with Ctrl-C ignored, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()  # What has been imported need not be searched for cycles again.


@pytest.fixture(autouse=True)
def _isolated():
    with in_process.isolated():
        yield


@pytest.fixture(autouse=True)
def _own_folder(_isolated, tmp_path, monkeypatch):
    """Each test runs in a folder of its own, where the command's default store is the `store` fixture."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TRACESTORE_DIR", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    monkeypatch.setenv("XDG_CACHE_HOME", f"{tmp_path}-cache")


@pytest.fixture(autouse=True)
def _no_certificates(_isolated, monkeypatch):
    """The tests' servers speak plain HTTP, and each new client would spend 20 ms loading the system's certificates."""
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(HELPERS))


@pytest.fixture(autouse=True)
def quick_imports(_isolated, monkeypatch):
    """Child processes spend a third less time on their imports."""
    monkeypatch.setenv("PYTHONPATH", str(HELPERS / "quick_imports"), prepend=os.pathsep)


@pytest.fixture(autouse=True)
def _quick_pytest(_isolated, tmp_path_factory, monkeypatch):
    """A pytest that a test starts neither compiles our libraries' plugins nor clears away earlier runs' folders."""
    monkeypatch.setenv("PYTEST_ADDOPTS", "--disable-plugin-autoload -p tracestore.engine.running.pytest_plugin")
    monkeypatch.setenv("PYTEST_DEBUG_TEMPROOT", str(tmp_path_factory.getbasetemp()))


class Model:
    """The scripted model, with every SDK pointed at it."""

    def __init__(self, monkeypatch):
        self._monkeypatch, self._stack = monkeypatch, contextlib.ExitStack()
        self.server = self._stack.enter_context(scripted_server.serve())
        self.requests = self.server.requests
        self.behave()

    def behave(self, options="turns=1"):
        self.url = f"{self.server.url}/{options}"
        self._monkeypatch.setenv("OPENAI_BASE_URL", f"{self.url}/v1")
        self._monkeypatch.setenv("ANTHROPIC_BASE_URL", self.url)
        for name in KEYS:
            self._monkeypatch.setenv(name, "dummy")

    def stop(self):
        """The base URLs stay, so that a request which should not go out finds only a closed port."""
        self._stack.close()
        for name in KEYS:
            self._monkeypatch.delenv(name, raising=False)


@pytest.fixture
def model(monkeypatch):
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("OPENAI_API_BASE", raising=False)
    scripted = Model(monkeypatch)
    yield scripted
    scripted.stop()


@pytest.fixture
def store(_own_folder):
    with tracestore.open() as opened:
        yield opened


@pytest.fixture(scope="session")
def samples():
    """Real files that other tools wrote. They belong to their authors, and are not part of this project."""
    folder = ROOT / Path(os.environ.get("TRACESTORE_SAMPLES", "../shared/samples"))
    if not folder.is_dir():
        pytest.skip("set TRACESTORE_SAMPLES to a folder of samples")
    return folder
