"""Finds the provider that serves a model candidate, with its address and key."""

import os
from dataclasses import dataclass

from judges import load_litellm
from shadow.candidates.addressing import secret
from shadow.config.candidates import CandidateSettings
from shadow.core.skips import Skip, SkipReason
from shadow.formats import anthropic_messages, openai_chat, openai_responses
from shadow.formats.routes import BuiltinFormat


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Where a format's maker serves it. `path` follows the base that the maker's own SDK takes."""

    provider: str
    base: str
    path: str


_OPENAI = "https://api.openai.com/v1"
ENDPOINTS: dict[BuiltinFormat, Endpoint] = {
    openai_chat: Endpoint("openai", _OPENAI, "/chat/completions"),
    openai_responses: Endpoint("openai", _OPENAI, "/responses"),
    anthropic_messages: Endpoint("anthropic", "https://api.anthropic.com", "/v1/messages"),
}
_MAKERS = ("openai", "anthropic")
_MAKERS_PATHS = ("/v1/chat/completions", "/v1/responses", "/v1/messages")
_PLACEHOLDER_KEY = "none"


@dataclass(frozen=True, slots=True)
class Model:
    """A model's name at a provider, which goes by litellm's name for it."""

    provider: str
    name: str

    def __str__(self) -> str:
        return f"{self.provider}/{self.name}"


def named_model(model: str) -> Model | None:
    """Reads `provider/name`, or a name that litellm lists. The first call imports litellm."""
    litellm = load_litellm()
    provider, slash, name = model.partition("/")
    if slash and name and provider in litellm.provider_list:
        return Model(provider, name)
    listed = litellm.model_cost.get(model, {}).get("litellm_provider")
    return Model(listed, model) if listed in litellm.provider_list else None


def productions_model(
    name: str, path: str, format_: BuiltinFormat, settings: CandidateSettings
) -> Model | None:
    """Finds where the model that a request names is served, or None where that would be a guess.

    A wrong guess would send users' text to a company that production never gave it to.
    """
    provider = ENDPOINTS[format_].provider
    if api_base(provider, settings):
        return Model(provider, name)
    listed = load_litellm().model_cost.get(name, {}).get("litellm_provider")
    return Model(provider, name) if listed == provider and path in _MAKERS_PATHS else None


def api_base(provider: str, settings: CandidateSettings) -> str | None:
    """Returns the address that the settings or the environment give, or None for the provider's own."""
    if settings.api_base or provider not in _MAKERS:
        return settings.api_base
    prefix = provider.upper()
    return os.environ.get(f"{prefix}_BASE_URL") or os.environ.get(f"{prefix}_API_BASE") or None


def api_key(provider: str, settings: CandidateSettings) -> str | None:
    """Returns the key to send, or None to leave it to litellm. Raises Skip where one is missing."""
    if settings.api_key_env:
        return secret(settings.api_key_env, settings)
    variable = f"{provider.upper()}_API_KEY"
    if provider not in (*_MAKERS, "gemini"):
        return None
    if not os.environ.get(variable) and api_base(provider, settings):
        # A local server needs no key, but these clients refuse to call without one.
        return _PLACEHOLDER_KEY
    return secret(variable, settings) if provider in _MAKERS else None


def setup_fault(settings: CandidateSettings, problem: str) -> Skip:
    return Skip(SkipReason.CANDIDATE_SETUP, f"candidate {settings.name}: {problem}")
