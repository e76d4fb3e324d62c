"""`shadow status` and `shadow check` lead from a route that is not sampled to a config that reads it."""

import json
import time
import tomllib

import pytest
from typer.testing import CliRunner

from sampler import Heartbeat
from shadow import cli
from shadow.config import Config
from shadow.gate import status
from shadow.reports.unsampled import unsampled_advice

EXCHANGE = {
    "request": {"path": "/ask?key=hush", "body": {"question": "Where is it?\x1b[2J"}},
    "response": {"body": {"reply": "It ships on Friday."}},
}
FORMAT = "[[formats]]\nroute = '/ask'\ntask = 'question'\nanswer = '{}'"


async def test_the_latest_proxies_routes_are_summed_and_the_advice_samples_them(live):
    await live.start({})
    now = time.time()
    replaced = Heartbeat("replaced", "proxy", now - 600, now - 600, unsampled_routes={"POST /chat": 99})
    other = Heartbeat("other", "proxy", now, now, unsampled_routes={"POST /agents/*/run": 5})
    await live.queue.send([replaced, other])
    await live.beat(ahead=0.01, unsampled_routes={"GET /search": 4, "POST /agents/*/run": 2})
    routes = (await status.read(live.store, live.config)).unsampled_routes
    assert list(routes.items()) == [("POST /agents/*/run", 7), ("GET /search", 4)]

    advice = unsampled_advice(routes, live.config)
    advised = Config(**tomllib.loads(advice[advice.index("[sampling]") : advice.index("Then")]))
    assert set(advised.sampling.routes) > set(live.config.sampling.routes)
    assert {entry.route for entry in advised.formats} == {"/agents/*/run", "/search"}
    assert await status.unsampled_routes(live.store, advised) == {}


def check(folder, content, config=""):
    (folder / "shadow.toml").write_text(config)
    (folder / "one.json").write_text(content)
    arguments = ["check", "--exchange", str(folder / "one.json"), "--config", str(folder / "shadow.toml")]
    return CliRunner().invoke(cli.build(), arguments)


@pytest.mark.parametrize(
    "content", [json.dumps(EXCHANGE, indent=2), json.dumps([EXCHANGE]), f"{json.dumps(EXCHANGE)}\n" * 2]
)
def test_check_shows_what_a_format_read(tmp_path, content):
    result = check(tmp_path, content, FORMAT.format("reply"))
    assert result.exit_code == 0
    assert result.output.splitlines()[:3] == [
        "route     POST /ask is not in sampling.routes",
        "user      Where is it? [2J",
        "answer    It ships on Friday.",
    ]


@pytest.mark.parametrize(
    ("config", "problem"), [("", "unknown_format"), (FORMAT.format("x"), "path_mismatch")]
)
def test_check_fails_where_a_format_does_not_fit(tmp_path, config, problem):
    result = check(tmp_path, json.dumps(EXCHANGE), config)
    assert result.exit_code == 1
    assert f"failed    {problem}" in result.output


@pytest.mark.parametrize("content", ["", "[]", "7", "{}", "[" * 100_000], ids=lambda content: content[:2])
def test_a_file_that_holds_no_exchange_is_named(tmp_path, content):
    assert str(check(tmp_path, content).exception).startswith(f"{tmp_path / 'one.json'}: ")
