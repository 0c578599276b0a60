"""Model providers: their usual URLs, and the environment variables that their SDKs read."""

import re
from collections.abc import Mapping
from typing import NamedTuple


class Provider(NamedTuple):
    url: str
    url_variable: str
    key_variable: str
    key_shape: str
    """A regular expression that finds something in each of its keys."""


OPENAI = Provider("https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY", r"\bsk-(?:proj|svcacct)-|T3BlbkFJ")
ANTHROPIC = Provider("https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", r"\bsk-ant-")
GEMINI = Provider(
    "https://generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", r"\b(?:AIza|AQ\.)"
)

PROVIDERS = {provider.url_variable: provider for provider in (OPENAI, ANTHROPIC, GEMINI)}
KEY_VARIABLES = tuple(provider.key_variable for provider in PROVIDERS.values())

OLLAMA_VARIABLE = "OLLAMA_HOST"
AWS_SDK_VARIABLE = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
AWS_KEY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
AWS_REGION_VARIABLES = ("AWS_REGION", "AWS_DEFAULT_REGION")
BEDROCK_VARIABLES = (AWS_SDK_VARIABLE, "ANTHROPIC_BEDROCK_BASE_URL")

URL_VARIABLES = (*PROVIDERS, "OPENAI_API_BASE", OLLAMA_VARIABLE, *BEDROCK_VARIABLES)
"""The variables that may be pointed at the proxy unasked. Those that are not in `PROVIDERS` must have been set."""

_OLLAMA_PORT = 11434


def base_url(name: str, environment: Mapping[str, str]) -> str | None:
    """The base URL that a program takes from a variable, or else uses by default, if we know it."""
    own = environment.get(name)
    if name == OLLAMA_VARIABLE and "://" not in (own or ""):  # It may be a bare host, with or without a port.
        host, slash, path = (own or "127.0.0.1").partition("/")
        return f"http://{host}{'' if re.search(r':[0-9]+$', host) else f':{_OLLAMA_PORT}'}{slash}{path}"
    if name in BEDROCK_VARIABLES and not own:
        region = next(filter(None, map(environment.get, AWS_REGION_VARIABLES)), None)
        return f"https://bedrock-runtime.{region}.amazonaws.com" if region else None
    return own or (PROVIDERS[name].url if name in PROVIDERS else None)
