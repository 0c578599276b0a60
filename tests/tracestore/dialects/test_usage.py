"""Tokens, as each provider and the servers that imitate it report them."""

import pytest
from msgspec.structs import replace

from tracestore import dialects, events
from tracestore.traces import Trace


def chat(prompt, completion, total=None, **more):
    return {"usage": {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total, **more}}


def step(kind, given, made, **more):
    return {"type": kind, "input_tokens": given, "output_tokens": made, **more}


REASONED = {"completion_tokens_details": {"reasoning_tokens": 30}}
CACHED = {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 20}
DETAILS = {"cached_tokens": 60, "cache_write_tokens": 20}
RESPONSES = {"input_tokens_details": DETAILS, "output_tokens_details": {"reasoning_tokens": 30}}
THINKING = {"output_tokens_details": {"thinking_tokens": 30}}
GEMINI = {"promptTokenCount": 70, "toolUsePromptTokenCount": 30, "candidatesTokenCount": 10, "thoughtsTokenCount": 30}
COMPACTED = [step("compaction", 10, 35, **CACHED), step("message", 10, 5)]
DECLINED = [step("message", 90, 35), step("fallback_message", 10, 5)]


@pytest.mark.parametrize(
    ("dialect", "body", "details"),
    [
        ("chat", chat(100, 40, 140, prompt_tokens_details=DETAILS, **REASONED), (60, 20, 30)),
        ("chat", chat(100, 10, 140, **REASONED), (None, None, 30)),
        ("chat", chat(100, 10, **REASONED), (None, None, 30)),
        ("chat", chat(100, 10, 140), (None, None, 30)),
        ("chat", chat(100, 10, 140, cached_tokens=30, **REASONED), (30, None, 30)),
        ("chat", chat(100, 40, 140, prompt_cache_hit_tokens=60), (60, None, None)),
        ("chat", chat(100, 40, 140, **CACHED), (60, 20, None)),
        ("chat", chat(20, 40, 60, **CACHED), (60, 20, None)),
        ("chat", chat(90, 40, 140, cache_read_input_tokens=10), (10, None, None)),
        ("chat", {"x_groq": chat(100, 40)}, (None, None, None)),
        ("chat", {"choices": [chat(100, 40)]}, (None, None, None)),
        ("responses", {"usage": step(None, 100, 40, **RESPONSES)}, (60, 20, 30)),
        ("anthropic", {"usage": step(None, 20, 40, **CACHED, **THINKING)}, (60, 20, 30)),
        ("anthropic", {"usage": step(None, 10, 5, iterations=COMPACTED)}, (60, 20, None)),
        ("anthropic", {"usage": step(None, 10, 5, iterations=DECLINED)}, (None, None, None)),
        ("anthropic", {"usage": step(None, 100, 40, iterations=DECLINED[1:])}, (None, None, None)),
        ("gemini", {"usageMetadata": GEMINI | {"cachedContentTokenCount": 60}}, (60, None, 30)),
    ],
)
def test_the_totals_hold_all_that_was_spent(dialect, body, details):
    assert dialects.named(dialect).usage(body) == (100, 40, *details)


def test_the_details_reach_sql_and_are_read_from_older_results(store):
    with store.run() as run:
        run.model_call("m", "hi", {"choices": [], **chat(100, 40, prompt_tokens_details=DETAILS, **REASONED)})
    assert store.sql("SELECT cache_write_tokens, reasoning_tokens FROM model_calls").fetchall() == [(20, 30)]
    older = [
        replace(event, cache_write_tokens=None, reasoning_tokens=None) if type(event) is events.ModelReturned else event
        for event in store.trace(run.id).events
    ]
    assert [(call.cache_write_tokens, call.reasoning_tokens) for call in Trace(older).model_calls] == [(20, 30)]
