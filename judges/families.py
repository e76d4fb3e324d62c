"""Tells a model's family from its name. Judges tend to favour answers from their own family."""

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
    """Names a model's family. An unfamiliar model's family is the first word of its name."""
    # The prefix says how to reach a model and not who made it: openai/ also serves local Llamas.
    name = model.lower().rpartition("/")[2]
    for title, pattern in _FAMILIES.items():
        if re.search(pattern, name):
            return title
    first_word = re.split(r"[^a-z]", name)[0]
    return first_word or name
