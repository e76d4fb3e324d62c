"""What an answer cost."""

import re
from collections.abc import Mapping

from judges.models import load_litellm
from judges.transcript import Answer, Task
from shadow.formats.settings import Price

_SNAPSHOT = re.compile(r"-(\d{4}-\d\d-\d\d|\d{8})$")
_LONG_CONTEXT = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")
_LITELLM_KEYS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}


class Prices:
    def __init__(self, configured: Mapping[str, Price]) -> None:
        self._configured = configured

    def cost(self, answer: Answer, task: Task) -> float | None:
        """Dollars, or None without a price or token counts. The first unconfigured model imports litellm."""
        # A candidate may run another model than the one asked for, so the task's is only for want of a name.
        model = answer.model or task.model
        if not model or answer.input_tokens is None or answer.output_tokens is None:
            return None
        read, written = answer.cache_read_tokens or 0, answer.cache_write_tokens or 0
        # Only Anthropic's format reports cache writes, and only it leaves the cache out of input_tokens.
        fresh = (
            max(0, answer.input_tokens - read) if answer.cache_write_tokens is None else answer.input_tokens
        )
        price = self._price(model, prompt_tokens=fresh + read + written)
        if price is None:
            return None
        return (
            fresh * price.input
            + read * (price.input if price.cache_read is None else price.cache_read)
            + written * (price.input if price.cache_write is None else price.cache_write)
            + answer.output_tokens * price.output
        ) / 1e6

    def _price(self, model: str, prompt_tokens: int) -> Price | None:
        names = (model, _SNAPSHOT.sub("", model), model.rpartition("/")[2])
        for name in names:
            if name in self._configured:
                return self._configured[name]
        table = load_litellm().model_cost
        return next((_listed(table[name], prompt_tokens) for name in names if name in table), None)


def _listed(entry: Mapping[str, float | None], prompt_tokens: int) -> Price | None:
    tiers = [(int(match[2]) * 1000, match[1]) for key in entry if (match := _LONG_CONTEXT.fullmatch(key))]
    _, tier = max((each for each in tiers if prompt_tokens > each[0]), default=(0, ""))
    per_token = {field: entry.get(key + tier, entry.get(key)) for field, key in _LITELLM_KEYS.items()}
    rates = {field: rate * 1e6 for field, rate in per_token.items() if rate is not None}
    return Price(**rates) if {"input", "output"} <= rates.keys() else None
