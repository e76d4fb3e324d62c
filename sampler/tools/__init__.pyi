from . import baggage
from .recorder import CallTotals, Recorder
from .settings import CallSettings, ToolSettings

__all__ = [
    "CallSettings",
    "CallTotals",
    "Recorder",
    "ToolSettings",
    "baggage",
]
