"""The gateway as a sealed candidate's only way out: its HTTP and HTTPS proxy."""

from shadow.tools.sealed.gateway import SealedGateway

__all__ = ["SealedGateway"]
