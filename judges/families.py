"""Which maker's family a model is from, going by its name. Judges tend to favour their own."""

import re

_FAMILIES = {
    "Claude": r"claude",
    "Gemini": r"gemini|gemma|palm",
    "DeepSeek": r"deepseek",
    "Llama": r"llama",
    "Mistral": r"mi[sx]tral|codestral|magistral|ministral|devstral",
    "Qwen": r"qwen|qwq",
    "Grok": r"grok",
    "Command": r"command",
    "Nova": r"\bnova\b",
    "GPT": r"gpt|codex|\bo\d\b",
}


def family(model: str) -> str:
    """An unfamiliar model's family is the first word of its name."""
    # The prefix says how to reach a model and not who made it: openai/ also serves local Llamas.
    name = model.lower().rpartition("/")[2]
    known = (title for title, pattern in _FAMILIES.items() if re.search(pattern, name))
    return next(known, re.split(r"[^a-z]", name)[0] or name)
