"""Reads a tool's result from a response, shows it as a step's text, and rebuilds it from that text."""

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
    """What a tool answered.

    `body` is decompressed. An MCP reply has `outcome` in its place: an object with its `result` or `error`.
    """

    status: int
    headers: Headers = ()
    body: bytes = b""
    outcome: Object | None = None

    @property
    def text(self) -> str:
        """The plainest text from which `from_text` still gives the same result."""
        if self.outcome is not None:
            return string(_mcp_text(self.outcome))
        try:
            text = string(self.body.decode())
        except UnicodeDecodeError:
            text = f"[binary: {len(self.body)} bytes]"
        if self.status == 200 and not _STATUS.match(text):
            return text
        return f"HTTP {self.status}: {text}"


def from_response(response: Response, *, mcp: bool) -> ToolResult | None:
    """Read the result in a tool server's response, or return None if no complete result came."""
    headers = tuple((name, value) for name, value in response.headers if name.lower() not in _NOT_KEPT)
    try:
        body = bodies.decompress(response.headers, response.body)
        events = bodies.events(headers, body) if mcp else []
    except (bodies.Malformed, Skip):
        return None
    messages = [bodies.parse(bodies.decode(body))] if events is None else [event.data for event in events]
    for message in messages:
        outcome = {key: value for key, value in fields(message).items() if key in ("result", "error")}
        if outcome:
            return ToolResult(response.status, outcome=outcome)
    lacks_outcome = mcp and response.status == HTTPStatus.OK
    if response.ending is not Ending.COMPLETE or lacks_outcome:
        return None
    return ToolResult(response.status, headers, body)


def from_text(text: str, *, mcp: bool) -> ToolResult:
    """Rebuild a result from the text that `ToolResult.text` gave for it."""
    prefix = _STATUS.match(text)
    if prefix:
        status, body = int(prefix[1]), text[prefix.end() :]
    elif mcp:
        return ToolResult(200, outcome=_mcp_outcome(text))
    else:
        status, body = 200, text
    content_type = "text/plain; charset=utf-8" if bodies.parse(body) == body else "application/json"
    return ToolResult(status, (("Content-Type", content_type),), body.encode(errors="replace"))


def stand_in(value: JsonValue, *, mcp: bool) -> ToolResult:
    """Make a result from a value that is given in place of the tool's own answer."""
    return from_text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), mcp=mcp)


def failure(status: HTTPStatus, message: str, *, mcp: bool) -> ToolResult:
    """Make an error result: a tool error for MCP, and otherwise a JSON body with this status."""
    if mcp:
        return ToolResult(
            200, outcome={"result": {"content": [{"type": "text", "text": message}], "isError": True}}
        )
    return from_text(f"HTTP {status.value}: {json.dumps(error_body(message))}", mcp=False)


def error_body(message: str) -> Object:
    """Make an error with the fields that the SDKs of Stripe, OpenAI, Anthropic, Google and Slack read."""
    return {"ok": False, "error": {"type": "shadow_error", "code": "shadow_run", "message": message}}


def _mcp_text(outcome: Object) -> str:
    """Show an outcome as its only text part if that loses nothing, and otherwise as JSON."""
    result = fields(outcome.get("result"))
    parts = objects(result.get("content"))
    if len(parts) == 1 and parts[0].get("type") == "text" and not result.get("isError"):
        text = string(parts[0].get("text"))
        rebuilt = fields(_mcp_outcome(text).get("result"))
        keeps_structure = result.get("structuredContent") in (None, rebuilt.get("structuredContent"))
        if keeps_structure and not _STATUS.match(text):
            return text
    if "error" in outcome:
        return json.dumps({"jsonrpc": "2.0", **outcome})
    shown = {key: value for key, value in result.items() if key != "_meta"}
    content: list[Object] = []
    for part in parts:
        if "data" in part:
            # Binary data, such as an image, is shown by its type alone.
            content.append({"type": "text", "text": f"[{part.get('type')}]"})
        else:
            content.append(part)
    return json.dumps({**shown, "content": content})


def _mcp_outcome(text: str) -> Object:
    """Rebuild an outcome from the text that `_mcp_text` gave for it."""
    value = bodies.parse(text)
    match value:
        case {"jsonrpc": "2.0", "error": error}:
            return {"error": error}
        case {"content": [] | [{"type": str()}, *_]}:
            return {"result": value}
    # Structured content must be an object, so MCP servers wrap any other value under `result`.
    structured: JsonValue = value if isinstance(value, dict) else {"result": text}
    return {"result": {"content": [{"type": "text", "text": text}], "structuredContent": structured}}
