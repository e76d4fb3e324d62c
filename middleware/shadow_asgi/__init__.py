"""ASGI middleware that sends a sample of an agent's traffic to Shadow, and ties its tool calls to it.

This package is installed beside the agent, so it imports only the standard library. It therefore repeats the
proxy's rules for sampling and for credentials, and tests hold the two copies to the same results.
"""

from shadow_asgi.baggage import Baggage, BaggageMiddleware
from shadow_asgi.middleware import ShadowMiddleware

__all__ = ["Baggage", "BaggageMiddleware", "ShadowMiddleware"]
