"""From incidents to receivers. PagerDuty and Slack are stood in for by a server that takes any JSON."""

import json
from datetime import UTC, datetime

import aiohttp
import pytest
from structlog.testing import capture_logs

from judges.scorecard import Scorecard
from judges.transcript import Answer, Task, Turn
from shadow.config import load
from shadow.core.errors import UserError
from shadow.core.listening import listening
from shadow.server.app import build_app
from shadow.server.guard import Guard
from shadow.storage.transcripts import Transcript
from tests.shadow.alerts.rig import BAD, WARM_UP
from tests.waiting import free_port


async def test_a_page_is_retried_across_a_crash_and_no_secret_is_logged_or_stored(rig, monkeypatch):
    monkeypatch.setenv("HOOK", f"{rig.url}/page?key=hunter2")
    monkeypatch.setenv("HOOK_TOKEN", "hunter2")
    receivers = [
        {"kind": "webhook", "url_env": "HOOK", "token_env": "HOOK_TOKEN"},
        {"kind": "slack", "url": f"http://hunter2@127.0.0.1:{free_port()}/hunter2"},
        {"kind": "apprise", "url": "nonsense://hunter2"},
    ]
    rig.configure(receivers=receivers, dead_man={"url": f"{rig.url}/ping"})
    rig.pager.status = 503
    with capture_logs() as logs:
        await rig.drop()
        await rig.alerts.notify(rig.now)
        assert rig.alerts.notifier.failed == {"webhook": 1, "slack": 1, "apprise": 1}
        rig.pager.status = 200
        await rig.alerts.ping(rig.now)
        assert rig.pager.requests == []
        rig.crash()
        await rig.tick()
        await rig.alerts.ping(rig.now)
        await rig.tick(100)
    assert [path for path, _, _ in rig.pager.requests] == ["page", "ping"]
    assert rig.pager.requests[0][1]["Authorization"] == "Bearer hunter2"
    assert "delivery_failed" in str(logs)
    stored = await rig.store._call(lambda client: client.query("SELECT * FROM events").result_rows)
    assert "hunter2" not in f"{logs}{stored}{rig.config}"


async def test_each_receiver_hears_what_it_can_use_under_one_key(rig, monkeypatch):
    monkeypatch.setenv("PAGERDUTY_ROUTING_KEY", "k" * 32)
    receivers = [
        {"kind": kind, "url": f"{rig.url}/{kind}"} for kind in ("slack", "pagerduty", "alertmanager")
    ]
    apprise = {"kind": "apprise", "url": f"{rig.url.replace('http', 'json')}/apprise"}
    rig.configure(receivers=[*receivers, apprise])
    incident = await rig.drop()
    await rig.tick(30)
    assert len(rig.pager.at("alertmanager/api/v2/alerts")) == 1
    await rig.tick(30)
    assert len(rig.pager.at("alertmanager/api/v2/alerts")) == 2
    await rig.alerts.acknowledge(incident.id, "ada")
    rig.crash()
    await rig.tick()
    await rig.recover()

    events = rig.pager.at("pagerduty")
    assert [each["event_action"] for each in events] == ["trigger", "acknowledge", "resolve"]
    assert {(each["routing_key"], each["dedup_key"]) for each in events} == {
        ("k" * 32, f"shadow-{incident.id}")
    }
    assert {"summary", "source", "severity"} <= events[0]["payload"].keys()
    assert [each["text"].split()[0] for each in rig.pager.at("slack")] == ["[critical]", "[resolved]"]
    assert [each["type"] for each in rig.pager.at("apprise")] == ["failure", "success"]
    alerts = [alert for (alert,) in rig.pager.at("alertmanager/api/v2/alerts")]
    assert all(each["labels"] == alerts[0]["labels"] for each in alerts)
    assert datetime.fromisoformat(alerts[-1]["endsAt"]) == rig.now


async def test_a_silence_covers_a_return_and_ends_with_a_page(rig):
    first = await rig.drop()
    await rig.alerts.silence(first.id, "ada", 60)
    await rig.recover()
    rig.crash()
    await rig.traffic(40, BAD)
    await rig.tick()
    assert [each.state for each in await rig.alerts.incidents()] == ["silenced", "resolved"]
    assert rig.pager.states == ["firing", "resolved"]
    await rig.tick((datetime.now(UTC) - rig.now).total_seconds() + 61)
    assert rig.pager.states == ["firing", "resolved", "firing"]


async def test_text_goes_only_to_a_receiver_that_opted_in_and_stays_text(rig):
    slack = {"kind": "slack", "url": f"{rig.url}/slack", "include_text": True}
    rig.configure(receivers=[slack, {"kind": "webhook", "url": f"{rig.url}/page"}])
    await rig.traffic(WARM_UP)
    transcript = Transcript(Task((Turn("user", "Where is it?"),)), Answer("<!channel> lost"), Scorecard())
    bad = await rig.traffic(40, BAD)
    await rig.store.insert(
        row for each in bad for row in transcript.rows(each.captured_at, each.id, "production")
    )
    await rig.tick()
    (message,) = rig.pager.at("slack")
    story, links = (block["text"] for block in message["blocks"])
    assert story["type"] == "plain_text"
    assert "Asked: Where is it? Answered: <!channel> lost" in story["text"]
    assert "channel" not in json.dumps([links, message["text"], rig.pager.at()])
    assert "channel" not in str(await rig.alerts.incidents())


async def test_the_api_pages_through_incidents_and_refuses_what_makes_no_sense(rig):
    incident = await rig.drop()
    async with (
        listening(build_app(rig.backend, Guard({})), "127.0.0.1:0", "test") as url,
        aiohttp.ClientSession(url) as session,
    ):

        async def call(path, **body):
            async with session.request(
                "POST" if body else "GET", f"/api/v1{path}", json=body or None
            ) as reply:
                return await reply.json() if reply.ok else reply.status

        rig.pager.status = 404
        test = await call("/alerts/test", by="ada")
        assert test["failures"] == {"webhook": "HTTP 404"}
        first = await call("/incidents?limit=1")
        second = await call(f"/incidents?limit=1&cursor={first['next']}")
        assert [each["id"] for each in first["incidents"] + second["incidents"]] == [
            test["incident"],
            incident.id,
        ]
        assert second["next"] is None
        assert (await call(f"/incidents/{incident.id}/silence", by="ada", seconds="2h"))[
            "state"
        ] == "silenced"
        assert [
            await call("/incidents/absent"),
            await call("/incidents?cursor=absent"),
            await call(f"/incidents/{incident.id}/acknowledge", by=" "),
            await call(f"/incidents/{incident.id}/silence", by="ada", seconds=-1),
            await call(f"/incidents/{incident.id}/silence", by="ada", seconds="999d"),
            await call("/baseline?drop=nan"),
            await call("/baseline?drop=1&metric=absent"),
            await call("/baseline/replace", by="ada"),
        ] == [404, 400, 400, 400, 400, 400, 404, 400]
        metrics = await (await session.get("/metrics")).text()
    assert 'shadow_incidents_open{severity="critical"} 2.0' in metrics
    assert 'shadow_deliveries_failed_total{receiver="webhook"} 1.0' in metrics


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[alerts.receivers]]\nkind = "slack"', "there is no address"),
        ('[[alerts.receivers]]\nkind = "slack"\nurl = "hooks.example/hunter2"', "not an http"),
        ('[[alerts.receivers]]\nkind = "slack"\nurl_env = "https://a.example/hunter2"', "not its value"),
        ('[[alerts.rules]]\nmetric = "cost"', "each rule has a name"),
        ('[alerts.rules.cost]\nstatistic = "p100"', "Write"),
        ("[alerts.rules.error]\nwindow = 60", "either above or below"),
    ],
)
def test_a_bad_setting_is_named_without_quoting_a_secret(tmp_path, text, message):
    (tmp_path / "shadow.toml").write_text(text)
    with pytest.raises(UserError, match=message) as refusal:
        load(tmp_path / "shadow.toml")
    assert "hunter2" not in str(refusal.value)
