"""`shadow alerts` and `shadow baseline`, against a server in this process."""

import asyncio
import json

import pytest
import tomli_w
from structlog.testing import capture_logs
from typer.testing import CliRunner

from shadow.cli import build
from shadow.core.errors import UserError
from shadow.core.listening import listening
from shadow.server.app import build_app
from shadow.server.guard import Guard


@pytest.fixture
async def command(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr("shadow.core.logs.configure", lambda: None)
    async with listening(build_app(rig.backend, Guard({})), "127.0.0.1:0", "test") as url:
        config = tmp_path / "other.toml"
        config.write_text(tomli_w.dumps({"server": {"listen": url.removeprefix("http://")}}))

        def run(name, *arguments):
            arguments = [name, "--config", str(config), *arguments]
            return asyncio.to_thread(CliRunner().invoke, build(name), arguments, catch_exceptions=False)

        # The server shares this process, and its log would be mixed into what the command prints.
        with capture_logs():
            yield run


async def test_on_call_can_list_read_acknowledge_and_test(rig, command):
    assert (await command("alerts")).stdout == "No incidents.\n"
    incident = await rig.drop()
    assert incident.id in (await command("alerts", "--open")).stdout
    shown = (await command("alerts", "ack", incident.id, "--by", "[bold]ada")).stdout
    assert f"Correctness is {incident.moved[0].observed:.2f} where 4.80 was expected" in shown
    assert "[bold]ada acknowledged it" in shown
    assert (
        json.loads((await command("alerts", "show", incident.id, "--json")).stdout)["state"] == "acknowledged"
    )
    with pytest.raises(UserError, match="not a duration"):
        await command("alerts", "silence", incident.id, "--for", "a while")

    sent = await command("alerts", "test")
    assert (sent.exit_code, sent.stdout) == (0, "webhook: delivered.\n")
    rig.pager.status = 500
    refused = await command("alerts", "test")
    assert (refused.exit_code, refused.stdout) == (1, "webhook: failed: HTTP 500.\n")


async def test_a_baseline_is_shown_with_its_delay_and_replaced_only_with_a_reason(rig, command):
    await rig.traffic(100)
    await rig.tick()
    shown = (await command("baseline", "--drop", "1")).stdout
    assert all(part in shown for part in ("warming up: 100 of 200", "-1.00", " units, or ")), shown
    with pytest.raises(UserError, match="--reason"):
        await command("baseline", "--replace")
    replaced = (await command("baseline", "--replace", "--by", "ada", "--reason", "New model.")).stdout
    assert "none of its 200 units" in replaced
    assert "ada replaced the baseline: New model." in replaced
