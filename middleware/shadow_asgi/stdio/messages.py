"""Reads the JSON-RPC messages of MCP."""

import json
from dataclasses import dataclass
from typing import Self

from shadow_asgi import ties

TOOLS_CALL, CANCELLED = "tools/call", "notifications/cancelled"

RequestId = str | int


@dataclass(frozen=True, slots=True)
class Message:
    """One line's message. A line that is not a JSON object, such as a batch, has no fields."""

    fields: dict[str, object]

    @classmethod
    def read(cls, line: bytes) -> Self:
        try:
            return cls(as_object(json.loads(line)))
        except (ValueError, RecursionError):
            return cls({})

    @property
    def method(self) -> str | None:
        return str(self.fields["method"]) if "method" in self.fields else None

    @property
    def params(self) -> dict[str, object]:
        return as_object(self.fields.get("params"))

    @property
    def id(self) -> RequestId | None:
        return _as_id(self.fields.get("id"))

    @property
    def outcome(self) -> dict[str, object]:
        """A reply's `result` or `error`, under that key. It is empty for any other message."""
        if self.method is not None:
            return {}
        return {key: self.fields[key] for key in ("result", "error") if key in self.fields}

    @property
    def answered_id(self) -> RequestId | None:
        return self.id if self.outcome else None

    @property
    def cancelled_id(self) -> RequestId | None:
        return _as_id(self.params.get("requestId")) if self.method == CANCELLED else None

    @property
    def ties(self) -> dict[str, str]:
        return ties.read(str(as_object(self.params.get("_meta")).get("baggage", "")))


def as_object(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}


def _as_id(value: object) -> RequestId | None:
    return value if isinstance(value, str | int) else None
