"""The `usage` of Chat Completions and Responses, as OpenAI gives it and as the servers that imitate them do."""

from typing import Any

from tracestore.dialects.neutral import Usage, count, object_at

_CACHE_READ = ("cached_tokens", "cache_read_input_tokens", "prompt_cache_hit_tokens", "num_cached_tokens")
_CACHE_WRITTEN = ("cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens")


def read_usage(usage: Any, input_name: str, output_name: str) -> Usage:
    given, made = count(usage, input_name), count(usage, output_name)
    read, written = _detail(usage, input_name, _CACHE_READ), _detail(usage, input_name, _CACHE_WRITTEN)
    reasoning = _detail(usage, output_name, ("reasoning_tokens",))
    if given is None or made is None:
        return Usage(given, made, read, written, reasoning)
    # Some count the cache apart from the input, or reasoning apart from the output. The total has them all.
    apart, cached = max((count(usage, "total_tokens") or 0) - given - made, 0), (read or 0) + (written or 0)
    is_in_total = apart != reasoning and apart in (cached, cached + (reasoning or 0))
    if is_in_total or max(read or 0, written or 0) > given:
        given, apart = given + cached, max(apart - cached, 0)
    if not apart and (reasoning or 0) > made:
        apart = reasoning or 0
    return Usage(given, made + apart, read, written, reasoning or apart or reasoning)


def _detail(usage: Any, of: str, names: tuple[str, ...]) -> int | None:
    """A count that goes by one of these names, among the details of the count `of` or beside it."""
    places = (object_at(usage, f"{of}_details"), object_at(usage))
    counts = (count(place, name) for place in places for name in names if name in place)
    return max((number for number in counts if number is not None), default=None)
