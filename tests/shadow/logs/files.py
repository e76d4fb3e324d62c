"""Writes one scripted conversation's turns as each kind of log would."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime

from tests.shadow.live.rig import CHAT, RIGHT, completion

SYSTEM = {"role": "system", "content": "Answer questions about orders."}


@dataclass(frozen=True)
class Call:
    question: str
    at: float = 1_767_000_000
    history: tuple = ()
    session: str | None = None

    @property
    def id(self):
        return hashlib.sha256(repr(self).encode()).hexdigest()[:32]

    @property
    def messages(self):
        return [SYSTEM, *self.history, {"role": "user", "content": self.question}]

    @property
    def body(self):
        return {"model": "m", "messages": self.messages}

    def then(self, question):
        history = (*self.messages[1:], {"role": "assistant", "content": RIGHT})
        return Call(question, self.at + 5, history, self.session)


def calls(count, refunds=0):
    """Sorted by kind, so that the questions about refunds come last."""
    kinds = ["Order"] * (count - refunds) + ["Refund"] * refunds
    return [Call(f"{kind} {number}?", 1_767_000_000 + number) for number, kind in enumerate(kinds)]


def exchange(call):
    times = {"started_at": call.at, "session": call.session}
    return times | {"request": {"body": call.body}, "response": {"body": completion()}}


def litellm_log(call):
    return {
        "id": call.id,
        "call_type": "acompletion",
        "status": "success",
        "startTime": call.at,
        "endTime": call.at + 1,
        "model": "m",
        "messages": call.messages,
        "response": completion(),
    }


def observation(call):
    return {
        "id": call.id[:16],
        "trace_id": call.id,
        "type": "GENERATION",
        "start_time": datetime.fromtimestamp(call.at, UTC).strftime("%Y-%m-%d %H:%M:%S.%f"),
        "provided_model_name": "m",
        "input": json.dumps(call.messages),
        "output": json.dumps({"role": "assistant", "content": RIGHT}),
        "usage_details": {"input": 20, "output": 4, "total": 24},
    }


def span(call):
    def as_parts(messages):
        return json.dumps(
            [
                {"role": said["role"], "parts": [{"type": "text", "content": said["content"]}]}
                for said in messages
            ]
        )

    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m",
        "gen_ai.input.messages": as_parts(call.messages),
        "gen_ai.output.messages": as_parts([{"role": "assistant", "content": RIGHT}]),
    }
    return {
        "traceId": call.id,
        "spanId": call.id[:16],
        "name": "chat m",
        "startTimeUnixNano": f"{call.at}000000000",
        "endTimeUnixNano": f"{call.at + 1}000000000",
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }


def otlp(traffic):
    groups = [traffic[start : start + 50] for start in range(0, len(traffic), 50)]
    return [{"resourceSpans": [{"scopeSpans": [{"spans": list(map(span, group))}]}]} for group in groups]


def batch(traffic):
    inputs = [{"custom_id": call.id, "method": "POST", "url": CHAT, "body": call.body} for call in traffic]
    response = {"status_code": 200, "body": completion()}
    return inputs + [{"custom_id": call.id, "response": response, "error": None} for call in traffic[::-1]]


KINDS = {
    "exchanges": lambda traffic: list(map(exchange, traffic)),
    "litellm": lambda traffic: list(map(litellm_log, traffic)),
    "langfuse": lambda traffic: list(map(observation, traffic)),
    "otlp": otlp,
    "batch": batch,
}


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path
