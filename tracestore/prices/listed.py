"""List prices, from the data that comes with genai-prices. Importing this takes a third of a second.

The library's own lookup is not used, since a program that shares the process can make that follow fetched prices.
"""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from typing import Any, get_args

from genai_prices.data import providers
from genai_prices.data_snapshot import find_provider_by_id
from genai_prices.types import ModelInfo, ModelPrice, Provider, StartDateConstraint, TieredPrices, TimeOfDateConstraint

from tracestore.prices.price import OLLAMA, Asked, Medium, MediumPrice, Period, Price, Quote

_EPOCH = date(1970, 1, 1)

# LiteLLM, Inspect and PydanticAI put words before a model's name, as in `azure/gpt-4o` and `openai:gpt-4o`.
_PREFIX = re.compile(r"(?!ft:|arn:)([a-z_-]+)[/:](?=[a-z@])")
_SPELLINGS = {"azure_ai": "azure", "azureai": "azure", "grok": "x-ai", "fireworks_ai": "fireworks", "z-ai": "zai"}
_SELF_HOSTED = (OLLAMA, "ollama_chat", "hosted_vllm", "vllm", "lm_studio", "llamafile", "sglang", "hf")
_GATEWAYS = ("litellm", "litellm_proxy", "gateway")
_CLOUDS = ("aws", "azure", "google")

# Nobody else can run these makers' models, but for a few. An open model may cost anything, or nothing.
_CLOSED_MAKERS = ("anthropic", "google", "openai", "x-ai")
_OPEN_MODELS = re.compile("gpt-oss|gemma")

_MARKS = {
    "aws": r"^arn:aws|^([a-z-]+\.)?(anthropic|amazon|meta|mistral|cohere|ai21|deepseek|openai|qwen)\.[a-z]",
    "fireworks": "^accounts/fireworks/",
    "google": r"@(\d{8}|default|latest)$|^(projects|publishers)/",
    "openai": "^(ft:|chatgpt-|codex-|computer-use-|text-embedding-(3|ada))",
    "openrouter": "^[^/]+/[^/]+:(free|beta|thinking|extended|batch)$",
}


def quote(asked: Asked) -> Quote:
    """The provider of a call and its model's prices, as far as they are known."""
    names = [name for name in (asked.model, asked.answering_model) if name]
    prefixes = _prefixes(names[0]) if names else []
    if asked.address == OLLAMA:
        return Quote(OLLAMA)
    if host := next((one for one in providers if re.match(one.api_pattern, asked.address or "")), None):
        return _quote_from(host, names, asked.tier)
    if prefixes and prefixes[0] in _SELF_HOSTED:
        return Quote(prefixes[0].removesuffix("_chat"))
    likely = (find_provider_by_id(providers, one) for name in names for one in _likely_providers(name, asked.address))
    quotes = [_quote_from(provider, names, asked.tier) for provider in likely if provider]
    return next((one for one in quotes if one.periods), quotes[0] if quotes else Quote(None))


def _prefixes(name: str) -> list[str]:
    words, name = [], name.lower()
    while prefix := _PREFIX.match(name):
        words.append(_SPELLINGS.get(prefix[1], prefix[1]))
        name = name[prefix.end() :]
    return [word for word in words if word not in _GATEWAYS]


def _likely_providers(spelt: str, address: str | None) -> Iterator[str]:
    """Who serves a model, by its name alone. The likeliest comes first."""
    name, bare = spelt.lower(), _shortened(spelt)[-1]
    named = [find_provider_by_id(providers, word) for word in _prefixes(name)[:2]]
    first, second = [*named, None, None][:2]
    if first and first.id in _CLOSED_MAKERS and second and second.id in _CLOUDS and first.id != "google":
        first = second  # As in `anthropic/bedrock/...`.
    yield from (provider for provider, mark in _MARKS.items() if re.search(mark, name))
    if first and not first.model_match:  # It makes no models, so it is named as their host.
        yield first.id
        return
    if _OPEN_MODELS.search(name) and not (first and first.id not in _CLOSED_MAKERS):
        return
    # Hugging Face's names begin with the maker's too, but have capitals.
    if first and (first.id in _CLOSED_MAKERS or spelt == name):
        yield first.id
    maker = next((one.id for one in providers if one.model_match and one.model_match.is_match(bare)), None)
    is_plain = address is None and not re.search("[/:]", name)
    if maker and (maker in _CLOSED_MAKERS or is_plain):
        yield maker
    openrouter = find_provider_by_id(providers, "openrouter")
    if address is None and "/" in name and spelt == name and openrouter and openrouter.find_model(name):
        yield openrouter.id


def _shortened(name: str) -> list[str]:
    """A name, and what is left of it as its prefixes are taken off one by one."""
    names = [name.lower()]
    while prefix := _PREFIX.match(names[-1]) or re.match("[^/]*/", names[-1]):
        names.append(names[-1][prefix.end() :])
    return names


def _quote_from(provider: Provider, names: list[str], tier: str | None) -> Quote:
    # The model that answered is the exact one. But Bedrock's price depends on the region, which only the request names.
    for name in names if provider.id == "aws" else reversed(names):
        for short in _shortened(name):
            if model := provider.find_model(short, all_providers=providers):
                is_its_own = any(model is one for one in provider.models)
                return Quote(provider.id, _periods(model, tier) if is_its_own or not tier else [])
    return Quote(provider.id)


def _periods(model: ModelInfo, tier: str | None) -> list[Period]:
    variants = [one for one in model.price_variants or () if tier in one.when.values()]
    changes = [*(model.prices if isinstance(model.prices, list) else ()), *variants]
    days, times = {_EPOCH}, {time(0)}
    for constraint in (change.constraint for change in changes):
        if isinstance(constraint, StartDateConstraint):
            days.add(constraint.start_date)
        elif isinstance(constraint, TimeOfDateConstraint):
            times |= {_in_utc(constraint.start_time), _in_utc(constraint.end_time)}
    moments = sorted(datetime.combine(day, at, UTC) for day in days for at in times)
    prices = [_price(model.get_prices(moment)) for moment in moments]
    if tier:
        # A tier's prices date from when the data took them up. They held before too, if the standard ones did.
        known = [
            (standard, _price(model.get_prices(moment, variant.when)), moment)
            for standard, moment in zip(prices, moments, strict=True)
            for variant in variants
            if variant.constraint is None or variant.constraint.active(moment)
        ]
        prices = [
            next((varied for of, varied, since in known if of == standard and since >= moment), None)
            for standard, moment in zip(prices, moments, strict=True)
        ]
    return [
        Period((moment.date() - _EPOCH).days, moment.hour * 60 + moment.minute, price)
        for moment, price in zip(moments, prices, strict=True)
    ]


def _in_utc(at: time) -> time:
    return datetime.combine(_EPOCH, at, at.tzinfo or UTC).astimezone(UTC).time()


def _price(listed: ModelPrice) -> Price | None:
    """None for a model that is not paid for by the token. One with no rates at all is free."""
    rates: dict[str, Any] = {name: rate for name, rate in vars(listed).items() if rate is not None}
    if rates and "input_mtok" not in rates:
        return None
    starts = {tier.start for rate in rates.values() if isinstance(rate, TieredPrices) for tier in rate.tiers}
    return _price_above(0, rates, [_price_above(start, rates, []) for start in sorted(starts)])


def _price_above(tokens: int, rates: dict[str, Any], tiers: list[Price]) -> Price:
    def rate(name: str) -> float | None:
        if isinstance(found := rates.get(name), TieredPrices):
            found = next((tier.price for tier in reversed(found.tiers) if tier.start <= tokens), found.base)
        return None if found is None else float(found)

    media = {
        one: MediumPrice(rate(f"input_{one}_mtok"), rate(f"output_{one}_mtok"), rate(f"cache_{one}_read_mtok"))
        for one in get_args(Medium)
    }
    return Price(
        input=rate("input_mtok") or 0,
        output=rate("output_mtok") or 0,
        cached=rate("cache_read_mtok"),
        cache_write=rate("cache_write_mtok"),
        cache_write_1h=rate("cache_write_1h_mtok"),
        web_search=(rate("web_searches_kcount") or 0) / 1000,
        call=(rate("requests_kcount") or 0) / 1000,
        media={medium: price for medium, price in media.items() if price != MediumPrice()},
        tiers=tiers,
        above=tokens,
    )
