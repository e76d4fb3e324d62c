"""Marks the part of a judge's prompt that a later call repeats, and prices what a provider's cache served.

Most providers cache a repeated prefix unasked. Claude caches only up to a marked block, and looks for an
earlier call's prefix only at the ends of the 20 blocks up to each mark.
"""

from collections.abc import Sequence
from itertools import pairwise

from pydantic import JsonValue

from judges.catalog import load_litellm, priced_name
from judges.families import family
from judges.prices import Price

_LOOK_BACK = 20
# Claude's rates for a read and for a write, as multiples of its rate for other input.
_CLAUDE_READ, _CLAUDE_WRITE = 0.1, 1.25


def needs_marks(model: str) -> bool:
    """Says whether a model caches only what is marked. Some hosts refuse marks for an older Claude."""
    if model.startswith("anthropic/"):
        return True
    return family(model) == "Claude" and bool(_listing(model).get("supports_prompt_caching"))


def marked_blocks(text: str, turn_ends: Sequence[int]) -> list[JsonValue]:
    """Splits a text after each turn, so that a conversation's next prompt begins with the same blocks.

    The first turn is marked, since other conversations share it, and so is the last. Two more marks reach
    back to the previous prompt's end where many turns have been added since.
    """
    last = len(turn_ends) - 1
    marked = {0, last, last - _LOOK_BACK, last - 2 * _LOOK_BACK}
    blocks: list[JsonValue] = []
    for position, (start, end) in enumerate(pairwise([0, *turn_ends, len(text)])):
        block: dict[str, JsonValue] = {"type": "text", "text": text[start:end]}
        if position in marked:
            block["cache_control"] = {"type": "ephemeral"}
        blocks.append(block)
    return blocks


def with_cache_rates(price: Price, model: str) -> Price:
    """Adds the rates for cached tokens to a user's price, in the proportions of the model's list price."""
    listing = _listing(model)
    read, write = (_CLAUDE_READ, _CLAUDE_WRITE) if needs_marks(model) else (1.0, 1.0)
    if list_rate := listing.get("input_cost_per_token"):
        read = (listing.get("cache_read_input_token_cost") or read * list_rate) / list_rate
        write = (listing.get("cache_creation_input_token_cost") or write * list_rate) / list_rate
    return price.model_copy(update={"cache_read": read * price.input, "cache_write": write * price.input})


def _listing(model: str) -> dict[str, float]:
    name = priced_name(model)
    listing: dict[str, float] = load_litellm().model_cost[name] if name else {}
    return listing
