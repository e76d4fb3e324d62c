"""Reads token counts and charges, in the spellings of OpenAI, of Anthropic and of their imitators."""

from dataclasses import replace

from pydantic import JsonValue

from judges import Answer
from shadow.formats.values import Object, count, fields

_CACHE_READS = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens", "num_cached_tokens")
_CACHE_WRITES = ("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
# xAI counts its charge in ten-billionths of a dollar.
_TICKS_PER_DOLLAR = 1e10


def with_openai_usage(answer: Answer, usage: Object) -> Answer:
    """Adds the reported token counts and charge to an answer.

    Usage that is all zeros was not measured, so it stays unknown.
    """
    input_tokens = _first_count(usage, "prompt_tokens", "input_tokens")
    output_tokens = _first_count(usage, "completion_tokens", "output_tokens")
    if not input_tokens and not output_tokens:
        return replace(answer, cost=charge(usage))
    total = count(usage.get("total_tokens"))
    if total and input_tokens is not None and output_tokens is not None:
        # Some providers count reasoning in the total alone.
        output_tokens = max(output_tokens, total - input_tokens)
    cache = {**usage, **fields(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))}
    cache_writes = _first_count(cache, *_CACHE_WRITES) or None
    return replace(
        answer,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=_first_count(cache, *_CACHE_READS),
        cache_write_tokens=cache_writes,
        cache_writes_in_input=cache_writes is not None,
        cost=charge(usage),
    )


def with_anthropic_usage(answer: Answer, usage: Object) -> Answer:
    """Adds the reported token counts and charge, where the input leaves out the cached tokens.

    Usage that is all zeros was not measured, so it stays unknown.
    """
    uncached, output = count(usage.get("input_tokens")), count(usage.get("output_tokens"))
    cache_reads = count(usage.get("cache_read_input_tokens"))
    cache_writes = count(usage.get("cache_creation_input_tokens"))
    if not (uncached or output or cache_reads or cache_writes):
        return answer
    if cache_reads is not None and cache_writes is None:
        # Pricing infers from the presence of this count that input_tokens leaves the cached ones out.
        cache_writes = 0
    hour_writes = count(fields(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    return replace(
        answer,
        input_tokens=uncached,
        output_tokens=output,
        cache_read_tokens=cache_reads,
        cache_write_tokens=cache_writes,
        cache_write_hour_tokens=hour_writes or None,
        cost=charge(usage),
    )


def charge(usage: Object) -> float | None:
    """Returns the dollars that the provider says it billed, or None if it reports no charge."""
    billed = usage.get("cost")
    dollars = _amount(billed) or _amount(fields(billed).get("total_cost"))
    if usage.get("is_byok"):
        # When the caller brings its own provider key, the gateway bills only its fee.
        dollars += _amount(fields(usage.get("cost_details")).get("upstream_inference_cost"))
    return dollars or _amount(usage.get("cost_in_usd_ticks")) / _TICKS_PER_DOLLAR or None


def _first_count(usage: Object, *names: str) -> int | None:
    """Returns the first named count that is not zero, 0 if only zeros are given, or None if none is."""
    result = None
    for name in names:
        reported = count(usage.get(name))
        if reported:
            return reported
        if reported == 0:
            result = 0
    return result


def _amount(value: JsonValue) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < 1e15:
        return float(value)
    return 0.0
