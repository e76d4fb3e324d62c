"""A tool's result: read from the wire, shown as a step's text, and made again from that text."""

import json
import re
from dataclasses import dataclass
from http import HTTPStatus

from pydantic import JsonValue

from sampler import HOP_BY_HOP, Ending, Headers, Response
from shadow.core.skips import Skip
from shadow.formats import bodies
from shadow.formats.values import Object, fields, objects, string

_NOT_KEPT = {name.decode() for name in HOP_BY_HOP} | {"content-length", "content-encoding", "date", "server"}
_STATUS = re.compile(r"HTTP ([2-5]\d\d): ")


@dataclass(frozen=True, slots=True)
class ToolResult:
    """`body` is decoded. An MCP reply has `outcome` instead: its `result` or `error`, under that key."""

    status: int
    headers: Headers = ()
    body: bytes = b""
    outcome: Object | None = None

    @property
    def text(self) -> str:
        """As plain as it can be while `from_text` still gives the same result."""
        if self.outcome is not None:
            return string(_mcp_text(self.outcome))
        try:
            text = string(self.body.decode())
        except UnicodeDecodeError:
            text = f"[binary: {len(self.body)} bytes]"
        return text if self.status == 200 and not _STATUS.match(text) else f"HTTP {self.status}: {text}"


def from_response(response: Response, *, mcp: bool) -> ToolResult | None:
    """None where no whole result came."""
    headers = tuple((name, value) for name, value in response.headers if name.lower() not in _NOT_KEPT)
    try:
        body = bodies.decompress(response.headers, response.body)
        events = bodies.events(headers, body) if mcp else []
    except (bodies.Malformed, Skip):
        return None
    for message in [bodies.parse(bodies.decode(body))] if events is None else [each.data for each in events]:
        if outcome := {key: value for key, value in fields(message).items() if key in ("result", "error")}:
            return ToolResult(response.status, outcome=outcome)
    whole = response.ending is Ending.COMPLETE and not (mcp and response.status == HTTPStatus.OK)
    return ToolResult(response.status, headers, body) if whole else None


def from_text(text: str, *, mcp: bool) -> ToolResult:
    status = _STATUS.match(text)
    if mcp and not status:
        return ToolResult(200, outcome=_mcp_outcome(text))
    body = text[status.end() :] if status else text
    kind = "text/plain; charset=utf-8" if bodies.parse(body) == body else "application/json"
    return ToolResult(
        int(status[1]) if status else 200, (("Content-Type", kind),), body.encode(errors="replace")
    )


def stand_in(value: JsonValue, *, mcp: bool) -> ToolResult:
    return from_text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), mcp=mcp)


def failure(status: HTTPStatus, message: str, *, mcp: bool) -> ToolResult:
    if mcp:
        return ToolResult(
            200, outcome={"result": {"content": [{"type": "text", "text": message}], "isError": True}}
        )
    return from_text(f"HTTP {status.value}: {json.dumps({'error': message})}", mcp=False)


def _mcp_text(outcome: Object) -> str:
    result = fields(outcome.get("result"))
    parts = objects(result.get("content"))
    if len(parts) == 1 and parts[0].get("type") == "text" and not result.get("isError"):
        text = string(parts[0].get("text"))
        again = fields(_mcp_outcome(text).get("result"))
        if not _STATUS.match(text) and result.get("structuredContent") in (
            None,
            again.get("structuredContent"),
        ):
            return text
    if "error" in outcome:
        return json.dumps({"jsonrpc": "2.0", **outcome})
    shown = {key: value for key, value in result.items() if key != "_meta"}
    content = [
        part if "data" not in part else {"type": "text", "text": f"[{part.get('type')}]"} for part in parts
    ]
    return json.dumps({**shown, "content": content})


def _mcp_outcome(text: str) -> Object:
    value = bodies.parse(text)
    match value:
        case {"jsonrpc": "2.0", "error": error}:
            return {"error": error}
        case {"content": [] | [{"type": str()}, *_]}:
            return {"result": value}
    # Servers wrap a value that is no object in this way.
    structured: JsonValue = value if isinstance(value, dict) else {"result": text}
    return {"result": {"content": [{"type": "text", "text": text}], "structuredContent": structured}}
