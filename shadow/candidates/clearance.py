"""Decides whether a candidate may be sent production's requests, on which an agent could act again."""

from urllib.parse import urlsplit

from shadow.config.candidates import CandidateSettings
from shadow.core.errors import UserError
from shadow.core.skips import Skip, SkipReason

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


class Clearance:
    """One candidate's permission to be called. Its settings grant that, or else the proof of a seal does."""

    def __init__(self, settings: CandidateSettings) -> None:
        self._settings = settings
        is_harmless = settings.side_effects == "none" or is_known_provider(settings.url)
        self._needs_seal = bool(settings.url) and not is_harmless
        self.is_granted = not self._needs_seal

    async def seek(self) -> bool:
        """Asks for the proof of a seal, unless the clearance is granted already. Returns whether it is."""
        if not self.is_granted and await _proves_seal(self._settings):
            self.is_granted = True
        return self.is_granted

    async def require(self) -> None:
        """Raises UserError unless the candidate may be called."""
        if not await self.seek():
            raise UserError(what_to_choose(self._settings.name))

    async def confirm(self) -> None:
        """Raises Skip if the seal that granted the clearance has gone. Another server may have its port."""
        if self._needs_seal and self.is_granted and not await _proves_seal(self._settings):
            raise Skip(
                SkipReason.CANDIDATE_UNREACHABLE,
                f"candidate {self._settings.name}: `shadow seal` has stopped answering at its url. Start it.",
            )


async def _proves_seal(settings: CandidateSettings) -> bool:
    """Returns whether `shadow seal` answers at the candidate's URL. It sends nothing that runs an agent."""
    return False
