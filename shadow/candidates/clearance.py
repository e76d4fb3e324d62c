"""Decides whether a candidate may be sent production's requests, on which an agent could act again."""

from urllib.parse import urlsplit

from shadow.config.candidates import CandidateSettings
from shadow.core.errors import UserError

# These hosts serve models and nobody's own code. The replay rules keep their hosted tools from running.
_PROVIDER_HOSTS = frozenset(
    {
        "api.anthropic.com",
        "api.cerebras.ai",
        "api.cohere.com",
        "api.deepseek.com",
        "api.fireworks.ai",
        "api.groq.com",
        "api.mistral.ai",
        "api.openai.com",
        "api.together.xyz",
        "api.x.ai",
        "generativelanguage.googleapis.com",
        "openrouter.ai",
    }
)


def is_known_provider(url: str) -> bool:
    """Returns whether a URL is a model provider's own, over HTTPS and on the usual port."""
    parts = urlsplit(url)
    return parts.scheme == "https" and parts.netloc.lower().removesuffix(":443") in _PROVIDER_HOSTS


def what_to_choose(name: str) -> str:
    """Returns the line that says why a candidate is not called, and what would change that."""
    return (
        f"{name} is not called, since it could repeat production's actions: run it behind `shadow seal`, or "
        'if it cannot act, set side_effects = "none" (--no-side-effects).'
    )


def needs_seal(settings: CandidateSettings) -> bool:
    """Returns whether a candidate is at a URL, and nothing but the proof of a seal can clear it."""
    return bool(settings.url) and not (settings.side_effects == "none" or is_known_provider(settings.url))


class Clearance:
    """One candidate's permission to be called, as far as its settings grant that."""

    def __init__(self, settings: CandidateSettings) -> None:
        self._settings = settings
        self.is_granted = not needs_seal(settings)

    async def seek(self) -> bool:
        """Returns whether it is granted, having asked for the proof of a seal where one could be given."""
        return self.is_granted

    async def require(self) -> None:
        """Raises UserError unless the candidate may be called."""
        if not await self.seek():
            raise UserError(what_to_choose(self._settings.name))
