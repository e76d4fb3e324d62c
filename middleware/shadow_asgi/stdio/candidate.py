"""Has Shadow's gateway answer a candidate's tool calls. The server runs only what the gateway calls a read.

The server is sent only messages that are written anew from known keys, so it can find no other meaning.
"""

import threading
from queue import SimpleQueue

from shadow_asgi import ties
from shadow_asgi.stdio.messages import TOOLS_CALL, Message, RequestId, as_object
from shadow_asgi.stdio.pipes import Address, Pipes, encode

# The MCP methods that change nothing beyond the caller's own session.
HARMLESS = frozenset(
    {"initialize", "server/discover", "ping", "logging/setLevel", "completion/complete", "tools/list"}
    | {"prompts/list", "prompts/get", "resources/list", "resources/templates/list", "resources/read"}
    | {"notifications/initialized", "notifications/cancelled"}
)
CALL_PARAMS = ("name", "arguments", "_meta", "inputResponses", "requestState")
# The gateway asks for a read with this header, and is sent the call again with the outcome under this key.
RUN_READ, OUTCOME = "X-Shadow-Run-Read", "shadow/outcome"

# A recorded result takes as long as it took production.
_GATEWAY_SECONDS = 600
_PRECONDITION_REQUIRED = 428
_METHOD_NOT_FOUND = -32601
_UNKNOWN_SIDE = "shadow-mcp cannot tell which side it is on. Give it SHADOW_SIDE=production or candidate."

Outcome = dict[str, object]


class CandidateSide:
    """Unless `is_declared`, a call that names no replay may be production's, and must not get a stand-in."""

    def __init__(self, pipes: Pipes, gateway: Address, *, is_declared: bool) -> None:
        self._pipes, self._is_declared = pipes, is_declared
        host, port = gateway
        self._url = f"http://[{host}]:{port}/mcp" if ":" in host else f"http://{host}:{port}/mcp"
        self._open_reads: dict[RequestId | None, SimpleQueue[Outcome]] = {}

    def from_client(self, line: bytes) -> None:
        message = Message.read(line)
        if message.method == TOOLS_CALL and message.id is not None:
            threading.Thread(target=self._answer, args=(message,), daemon=True).start()
        elif message.method in HARMLESS:
            self._pipes.to_server(encode(_request(message, message.params)))
            if read := self._open_reads.pop(message.cancelled_id, None):
                read.put(_failure("the call was cancelled."))
        elif message.outcome:
            self._pipes.to_server(_reply(message.id, message.outcome))
        elif message.id is not None or not message.fields:
            refusal = {"code": _METHOD_NOT_FOUND, "message": "Not carried out: this is a shadow run."}
            self._pipes.to_client(_reply(message.id, {"error": refusal}))

    def from_server(self, line: bytes) -> None:
        if self._open_reads:
            message = Message.read(line)
            if read := self._open_reads.pop(message.answered_id, None):
                read.put(message.outcome)
                return
        self._pipes.to_client(line)

    def finish(self) -> None:
        """Nothing is owed to the gateway."""

    def _answer(self, call: Message) -> None:
        if not (self._is_declared or ties.REPLAY in call.ties):
            outcome = _failure(_UNKNOWN_SIDE)
        else:
            try:
                outcome = self._gateways_outcome(call)
            except OSError:
                outcome = _failure(f"Shadow's gateway gave no answer at {self._url}. Check --replay.")
        self._pipes.to_client(_reply(call.id, outcome))

    def _gateways_outcome(self, call: Message) -> Outcome:
        params = {key: call.params[key] for key in CALL_PARAMS if key in call.params}
        outcome = self._ask_gateway(_request(call, params))
        if outcome is not None:
            return outcome
        read = self._open_reads[call.id] = SimpleQueue()
        self._pipes.to_server(encode(_request(call, params)))
        fresh = read.get()
        meta = as_object(params.get("_meta")) | {OUTCOME: fresh}
        return self._ask_gateway(_request(call, params | {"_meta": meta})) or fresh

    def _ask_gateway(self, message: dict[str, object]) -> Outcome | None:
        """Returns the call's outcome, or None if it is a read to run here. Raises OSError without either."""
        # These take longer to import than all the rest, and production never needs them.
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        request = Request(self._url, encode(message), {"Content-Type": "application/json"})
        try:
            with urlopen(request, timeout=_GATEWAY_SECONDS) as response:
                outcome = Message.read(response.read()).outcome
        except HTTPError as error:
            if error.code == _PRECONDITION_REQUIRED and RUN_READ in error.headers:
                return None
            raise
        except (HTTPException, ValueError):
            outcome = {}
        if not outcome:
            raise OSError("the reply is not MCP's")
        return outcome


def _request(message: Message, params: dict[str, object]) -> dict[str, object]:
    fields = {"jsonrpc": "2.0", "id": message.id, "method": message.method, "params": params or None}
    return {key: value for key, value in fields.items() if value is not None}


def _reply(request_id: RequestId | None, outcome: Outcome) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, **outcome})


def _failure(reason: str) -> Outcome:
    content = [{"type": "text", "text": f"Not carried out: {reason}"}]
    return {"result": {"resultType": "complete", "content": content, "isError": True}}
