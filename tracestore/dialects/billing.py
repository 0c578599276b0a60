"""What a response says about its bill, beyond the counts in `Usage`.

Gateways pass one provider's fields on inside another's format, so these are looked for whatever the dialect.
"""

from typing import Any

from tracestore.dialects.neutral import count, dig, object_at, objects, total

_PRICED_TIERS = ("batch", "flex", "priority", "fast", "ultrafast")
_TICKS_PER_DOLLAR = 1e10


def stated_cost(response: Any) -> float | None:
    """The dollars that the provider says it charged, as OpenRouter, Perplexity and xAI do."""
    usage = object_at(response, "usage")
    if "cost" not in usage:
        ticks = count(usage, "cost_in_usd_ticks")
        return None if ticks is None else _dollars(ticks / _TICKS_PER_DOLLAR)
    cost = _dollars(usage["cost"].get("total_cost") if isinstance(usage["cost"], dict) else usage["cost"])
    if cost is not None and usage.get("is_byok"):  # With the user's own key, that is only OpenRouter's fee.
        cost += _dollars(dig(usage, "cost_details", "upstream_inference_cost")) or 0
    return cost


def _dollars(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 1e12 else None


def answering_model(response: Any) -> str | None:
    """The model that answered. A request may name only an alias or a deployment."""
    name = isinstance(response, dict) and (response.get("model") or response.get("modelVersion"))
    return name if isinstance(name, str) else None


def service_tier(response: Any) -> str | None:
    """How the call was served, if that has prices of its own."""
    if not isinstance(response, dict):
        return None
    usage = object_at(response, "usage")
    bedrock = dig(response, "serviceTier", "type")
    for tier in (usage.get("speed"), usage.get("service_tier"), response.get("service_tier"), bedrock):
        if tier in _PRICED_TIERS:
            return str(tier)
    return None


def steps(response: Any) -> list[dict[str, Any]]:
    """A response for each pass of a model, where a call took several, as Anthropic's compactions and advisors do."""
    if not (passes := objects(dig(response, "usage", "iterations"))):
        return []
    served = {"service_tier": service_tier(response)}
    searches = {"server_tool_use": {"web_search_requests": web_searches(response)}}
    return [
        {"model": answering_model(step) or answering_model(response), "usage": step | served | ({} if n else searches)}
        for n, step in enumerate(passes)
    ]


def cache_write_1h_tokens(response: Any) -> int | None:
    """The tokens that were written to a cache for an hour. Those that are kept for five minutes cost less."""
    usage = object_at(response, "usage")
    if "cacheDetails" in usage:
        return sum(count(one, "inputTokens") or 0 for one in objects(usage["cacheDetails"]) if one.get("ttl") == "1h")
    if passes := objects(usage.get("iterations")):
        return total(*(count(step, "cache_creation", "ephemeral_1h_input_tokens") for step in passes))
    split = usage.get("cache_creation") or dig(usage, "prompt_tokens_details", "cache_creation_token_details")
    return count(split, "ephemeral_1h_input_tokens")


def web_searches(response: Any) -> int:
    """How many searches Anthropic or OpenAI ran for the model."""
    if searches := count(response, "usage", "server_tool_use", "web_search_requests"):
        return searches
    calls = (item for item in objects(dig(response, "output")) if item.get("type") == "web_search_call")
    return sum(dig(call, "action", "type") in ("search", None) for call in calls)


def media_tokens(response: Any, part: str, medium: str) -> int:
    """The tokens of a medium, such as `audio`, that are in the `input`, the `output` or the `cached` input."""
    if counts := dig(response, "usageMetadata"):
        name = {"input": "prompt", "output": "candidates", "cached": "cache"}[part]
        details = objects(dig(counts, f"{name}TokensDetails"))
        return sum(count(one, "tokenCount") or 0 for one in details if one.get("modality") == medium.upper())
    usage, side, chat_side = object_at(response, "usage"), "input", "prompt"
    if part == "output":
        side, chat_side = "output", "completion"
    found = usage.get(f"{chat_side}_tokens_details") or usage.get(f"{side}_tokens_details")
    found = found or usage.get(f"{side}_token_details")
    return count(dig(found, "cached_tokens_details") if part == "cached" else found, f"{medium}_tokens") or 0
