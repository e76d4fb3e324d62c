"""ASGI middleware that sends a sample of an agent's traffic to Shadow, and ties its tool calls to it.

This package is installed beside the agent, so it imports only the standard library. It therefore repeats the
proxy's rules for sampling and for credentials, and tests hold the two copies to the same results.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shadow_asgi.baggage import Baggage, BaggageMiddleware
    from shadow_asgi.middleware import ShadowMiddleware

__all__ = ["Baggage", "BaggageMiddleware", "ShadowMiddleware"]


def __getattr__(name: str) -> object:
    """Imports a name at its first use, since `shadow-mcp` needs none and may start for every request."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "middleware" if name == "ShadowMiddleware" else "baggage"
    return getattr(import_module(f"{__name__}.{module}"), name)
