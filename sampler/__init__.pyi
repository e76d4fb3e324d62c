from . import codec, compression
from .counters import Totals
from .credentials import Scrubber
from .headers import HOP_BY_HOP
from .hosts import expects_client_host
from .intake import Intake
from .messages import Drop, Ending, Headers, Heartbeat, Notice, RecordedCall, Request, Response, Retry, Sample
from .notices import SESSION_STATE, conversation_key
from .private import make_private_folder, private_opener
from .salt import Salt, load_salt, wait_for_salt
from .sampling import Ceiling, Policy, digest
from .sanitizer import Cleaner, without_body_credentials
from .settings import (
    MIB,
    JsonPath,
    Listen,
    ProductionSettings,
    ProxySettings,
    SamplingSettings,
    Seconds,
    Size,
    Url,
    split_listen,
)
from .sidecar import Sidecar
from .unsampled import route_of

__all__ = [
    "HOP_BY_HOP",
    "MIB",
    "SESSION_STATE",
    "Ceiling",
    "Cleaner",
    "Drop",
    "Ending",
    "Headers",
    "Heartbeat",
    "Intake",
    "JsonPath",
    "Listen",
    "Notice",
    "Policy",
    "ProductionSettings",
    "ProxySettings",
    "RecordedCall",
    "Request",
    "Response",
    "Retry",
    "Salt",
    "Sample",
    "SamplingSettings",
    "Scrubber",
    "Seconds",
    "Sidecar",
    "Size",
    "Totals",
    "Url",
    "codec",
    "compression",
    "conversation_key",
    "digest",
    "expects_client_host",
    "load_salt",
    "make_private_folder",
    "private_opener",
    "route_of",
    "split_listen",
    "wait_for_salt",
    "without_body_credentials",
]
