"""Model providers: their usual URLs, and the environment variables that their SDKs read."""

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
URL_VARIABLES = (*PROVIDERS, "OPENAI_API_BASE")
"""The variables that may be pointed at the proxy unasked. The last is an older name, which some libraries read."""
