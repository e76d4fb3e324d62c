"""`shadow replay` on a log, from its flags to its exit status."""

import json

import pytest
from aiohttp import web
from typer.testing import CliRunner

from shadow import cli
from shadow.candidates.clearance import what_to_choose
from tests.shadow.live.rig import RIGHT, WRONG, completion
from tests.shadow.logs.files import calls, exchange, write


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shadow.toml").write_text(
        "prices.m = {input = 1, output = 5}\n"
        'graders = [{name = "right", type = "pattern", pattern = "Friday"}]'
    )
    write(tmp_path / "week.jsonl", map(exchange, calls(60)))
    return lambda *flags: CliRunner().invoke(cli.build("replay"), ["replay", "week.jsonl", *flags])


def test_the_cost_is_said_first_and_a_dry_run_sends_nothing(replay, services):
    asked = []

    async def answer(request):
        asked.append(await request.json())
        return web.json_response(completion(WRONG if len(asked) > 1 else RIGHT))

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    url = services.serve(app)
    planned = replay("--candidate", url, "--dry-run")
    assert (planned.exit_code, planned.stdout, asked) == (0, "", [])
    assert "Replaying all 60 would take about 1,400 tokens and $0.01" in planned.stderr
    refused = replay("--candidate", url)
    assert (str(refused.exception), asked) == (what_to_choose("candidate"), [])
    blocked = replay("--candidate", url, "--no-side-effects", "--json")
    assert (blocked.exit_code, json.loads(blocked.stdout)["verdict"]) == (1, "block")
    assert blocked.stderr == planned.stderr
