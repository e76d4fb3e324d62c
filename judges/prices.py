"""Prices a call to a model, whether an agent or a judge made it."""

import math
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from judges.catalog import load_litellm, priced_name

BYTES_PER_TOKEN = 4

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(BaseModel):
    """Dollars per million tokens. Cached tokens cost as much as other input unless they have a price."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


@dataclass(frozen=True, slots=True)
class Bill:
    """What one call is charged for. `input` includes the cached tokens, and `output` the reasoning."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    # The part of `cache_write` that is kept for an hour, at a higher rate.
    cache_write_hour: int = 0
    service_tier: str | None = None
    # Dollars, where the provider itself says what it charged.
    charged: float | None = None


def cost(model: str | None, bill: Bill, price: Price | None = None) -> float | None:
    """Prices a call in dollars: at the user's `price`, else as the provider charged, else by litellm.

    Returns None where none of them knows. The first use of litellm imports it, which takes seconds.
    """
    if price is not None:
        return _at_price(bill, price)
    if bill.charged is not None:
        return bill.charged
    if not model:
        return None
    name = priced_name(model)
    return _by_litellm(name, bill) if name else None


def estimate_tokens(text: str) -> int:
    """Estimates a text's tokens from its length in UTF-8, by one rule for every model."""
    return math.ceil(len(text.encode(errors="replace")) / BYTES_PER_TOKEN)


def _at_price(bill: Bill, price: Price) -> float:
    uncached = max(0, bill.input - bill.cache_read - bill.cache_write)
    read_rate = price.input if price.cache_read is None else price.cache_read
    write_rate = price.input if price.cache_write is None else price.cache_write
    input_cost = uncached * price.input + bill.cache_read * read_rate + bill.cache_write * write_rate
    return (input_cost + bill.output * price.output) / 1e6


def _by_litellm(name: str, bill: Bill) -> float | None:
    litellm = load_litellm()
    writes = {
        "ephemeral_5m_input_tokens": max(0, bill.cache_write - bill.cache_write_hour),
        "ephemeral_1h_input_tokens": bill.cache_write_hour,
    }
    usage = litellm.Usage(
        prompt_tokens=bill.input,
        completion_tokens=bill.output,
        total_tokens=bill.input + bill.output,
        prompt_tokens_details={
            "cached_tokens": bill.cache_read,
            "cache_creation_tokens": bill.cache_write,
            "cache_creation_token_details": writes,
        },
    )
    try:
        input_cost, output_cost = litellm.cost_per_token(
            model=name,
            custom_llm_provider=_provider(name),
            prompt_tokens=bill.input,
            completion_tokens=bill.output,
            usage_object=usage,
            service_tier=bill.service_tier,
        )
    except Exception:  # litellm raises a bare Exception for a listing that it cannot price
        return None
    return float(input_cost + output_cost) or None


def _provider(name: str) -> str:
    """Names a listing's provider. Left to guess, litellm fails on some names and signs in for others."""
    prefix, slash, _ = name.partition("/")
    if slash:
        return prefix
    listed: str = load_litellm().model_cost[name]["litellm_provider"]
    return listed.partition("-")[0].removesuffix("_converse")
