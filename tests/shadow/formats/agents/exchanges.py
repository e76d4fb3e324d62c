"""Loads the recordings of real agent servers, and reads exchanges that a test writes."""

import json

from sampler import Request, Response
from shadow.formats.reader import Reader
from tests.absent import need_data
from tests.shadow.formats.wire import STREAM, encoded

PROTOCOLS = {"langgraph": "langgraph", "a2a": "a2a", "adk": "adk", "agui": "ag_ui", "vercel": "vercel"}


def recorded(name):
    """Returns each exchange of a recording as its case, request and response."""
    exchanges = []
    for line in (need_data("agents") / f"{name}.jsonl").read_text().splitlines():
        row = json.loads(line)
        sent = row["request"]
        request = Request(
            sent["method"], sent["target"], tuple(sent["headers"].items()), sent["body"].encode()
        )
        response = Response(row["status"], tuple(row["headers"].items()), row["body"].encode(), 1.0)
        exchanges.append((row["case"], request, response))
    return exchanges


def runs(name):
    return [exchange for exchange in recorded(name) if Reader().agent_format(exchange[1])]


def run_of(name, case):
    return next((request, response) for found, request, response in runs(name) if found == case)


def post(route, body):
    return Request("POST", route, (), encoded(body))


def read(request, body):
    """Reads a response, which is a stream if it is given as bytes."""
    return Reader().answer(
        request, Response(200, STREAM if isinstance(body, bytes) else (), encoded(body), 1.0)
    )


def steps(answer):
    return [(step.call.name, step.call.arguments, step.result) for step in answer.steps]
