"""Loads litellm, and finds a model in the table that ships with it."""

import functools
import gc
import os
import re
import warnings
from collections import defaultdict
from datetime import date
from typing import Any

_SNAPSHOT = re.compile(r"-(\d{4}-\d\d-\d\d|\d{8})$")
# Providers that serve models of their own making, and that litellm lists only under their prefix.
_MAKERS = (
    "gemini",
    "mistral",
    "deepseek",
    "xai",
    "moonshot",
    "zai",
    "minimax",
    "dashscope",
    "cohere_chat",
    "perplexity",
    "meta_llama",
)


@functools.cache
def load_litellm() -> Any:
    """Imports litellm, set up to download nothing and to read no `.env`. The first call takes seconds."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    # pydantic remarks on litellm's own types, a dozen times at a provider's first call.
    warnings.filterwarnings("ignore", message=".*`ReadOnly` qualifier", category=UserWarning)
    # A call that is cancelled as it starts, as when a verdict ends a replay, leaves a coroutine of litellm's.
    warnings.filterwarnings("ignore", message=r"coroutine '\w+\.a\w*completion\w*' was never awaited")
    # Its objects last as long as the process. Collections would walk them again and again, which slows the
    # import by a quarter, and later stalls the calls that are being timed.
    gc.disable()
    try:
        import litellm
    finally:
        gc.freeze()
        gc.enable()
    litellm.suppress_debug_info = True
    return litellm


def spellings(model: str) -> tuple[str, ...]:
    """Lists the names that a model may go by: its own, then without its snapshot's date or its vendor."""
    bare = model.rpartition("/")[2]
    return tuple(dict.fromkeys([model, _SNAPSHOT.sub("", model), bare, _SNAPSHOT.sub("", bare)]))


def priced_name(model: str) -> str | None:
    """Finds the name under which litellm has a price for a model, or None.

    A response names its model without the provider's prefix that litellm uses. The maker's own listing is
    taken then. Other hosts' listings serve only where they agree, since nothing says which host answered.
    """
    table = load_litellm().model_cost
    names = spellings(model)
    for name in names:
        if _rates(table.get(name, {})):
            return name
    for name in names:
        for maker in _MAKERS:
            if _rates(table.get(f"{maker}/{name}", {})):
                return f"{maker}/{name}"
    for name in names:
        listings = _hosted_models().get(name)
        if listings:
            rates = {_rates(table[listing]) for listing in listings}
            return listings[0] if len(rates) == 1 else None
    return None


@functools.cache
def _hosted_models() -> dict[str, list[str]]:
    """Groups litellm's priced names by what follows the provider's prefix."""
    listings = defaultdict(list)
    for name, entry in load_litellm().model_cost.items():
        if "/" in name and _rates(entry):
            listings[name.partition("/")[2]].append(name)
    return dict(listings)


def _rates(entry: dict[str, Any]) -> tuple[float, float] | None:
    """Reads an entry's input and output rates. litellm writes 0 for many models that it has no price for."""
    first_tier = (entry.get("tiered_pricing") or [entry])[0]
    rates = first_tier.get("input_cost_per_token") or 0, first_tier.get("output_cost_per_token") or 0
    return rates if any(rates) else None


def longest_reply(model: str) -> int | None:
    """Finds the most tokens that litellm's table says that a model can write, or None if it does not say."""
    tokens: int | None = load_litellm().model_cost.get(priced_name(model), {}).get("max_output_tokens")
    return tokens


def retirement_date(model: str) -> date | None:
    """Finds the day on which litellm's table says that a model is retired, or None if it names none."""
    table = load_litellm().model_cost
    entry = table.get(model) or table.get(model.partition("/")[2]) or {}
    try:
        return date.fromisoformat(entry.get("deprecation_date") or "")
    except ValueError:
        return None
