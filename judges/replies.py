"""Reads the JSON in a model's reply. Nothing is ever picked out of prose."""

import json
import re
from collections.abc import Iterator

from pydantic import JsonValue

from judges.provider import Completion

_FENCED = re.compile(r"^```(?:json)?\s*(\{.*\})\s*```", re.DOTALL | re.MULTILINE | re.IGNORECASE)
_ESCAPE = re.compile(r'\\(["\\/bfnrt]|u[0-9A-Fa-f]{4})|\\')
_DECLINES = re.compile(
    r"(?:(?:I.m sorry|I am sorry|Sorry|I apologi[sz]e)\W+(?:but )?)?"
    r"I(?: can.?t| cannot| won.t| will not|.m unable to| am unable to|.m not able to) "
    r"(?:help|assist|comply|engage|provide|continue|evaluate|review)",
    re.IGNORECASE,
)


def declines(completion: Completion) -> bool:
    """Says whether the reply is a refusal in words, with no JSON in it."""
    return "{" not in completion.text and _DECLINES.match(completion.text.strip()) is not None


def parse_reply(completion: Completion) -> JsonValue:
    """Parses the JSON in a reply. Raises ValueError, with a cause that is fit to show to the model."""
    for text in _places_for_json(completion):
        try:
            value = json.loads(_ESCAPE.sub(_with_literal_backslash, text), strict=False)
            # The round trip replaces any lone half of a surrogate pair, which could not be stored.
            cleaned: JsonValue = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        except (ValueError, RecursionError):
            continue
        return cleaned
    raise ValueError("it was cut off" if completion.cut_off else "it was not one JSON object")


def _places_for_json(completion: Completion) -> Iterator[str]:
    """Yields the texts that may be the JSON: the whole reply, what follows its thinking, a fenced block."""
    text = completion.text.strip()
    if not text:
        # Some servers return the whole reply as reasoning. It must then parse as a whole, because a draft in
        # the middle of real reasoning is not a reply.
        yield completion.reasoning
        return
    yield text
    # Where the chat template opens <think> itself, the reply holds only the closing tag.
    if text.startswith("<think>") or "</think>" in text:
        text = text.partition("</think>")[2].strip()
        yield text
    if not text.startswith("{"):
        block = _FENCED.search(text)
        if block:
            yield block[1]


def _with_literal_backslash(escape: re.Match[str]) -> str:
    """Keeps a valid escape. Any other backslash, as in LaTeX or a Windows path, stands for itself."""
    return escape[0] if escape[1] else "\\\\"
