"""What an incident tells whoever is on call, in its record and on its page."""

from datetime import UTC, datetime

import aiohttp
import pytest

from shadow.core.errors import Conflict
from shadow.core.listening import listening
from shadow.server.app import build_app
from shadow.server.guard import Access, Guard
from tests.shadow.alerts.rig import BAD


async def page_at(rig, path):
    async with (
        listening(build_app(rig.backend, Guard({})), "127.0.0.1:0", "test") as url,
        aiohttp.ClientSession(url, raise_for_status=True) as session,
    ):
        return await (await session.get(path)).text()


async def test_a_failed_delivery_shows_with_its_cause_until_it_succeeds(rig):
    rig.pager.status = 503
    incident = await rig.drop()
    await rig.tick(2)
    told = "Not delivered to webhook in 2 attempts: HTTP 503. Shadow keeps trying."
    assert told in await page_at(rig, incident.path)
    assert "not delivered" in await page_at(rig, "/incidents")
    rig.pager.status = 200
    await rig.tick(5)
    assert "Not delivered" not in await page_at(rig, incident.path)


async def test_a_page_that_never_arrived_stays_on_show_through_a_silence_and_an_acknowledgement(rig):
    rig.pager.status = 503
    incident = await rig.drop()
    await rig.alerts.silence(incident.id, "ada", 3600)
    await rig.tick(2)
    assert "HTTP 503. Shadow tries again when the silence ends." in await page_at(rig, incident.path)
    await rig.alerts.acknowledge(incident.id, "ada")
    await rig.alerts.unsilence(incident.id, "ada")
    await rig.tick((datetime.now(UTC) - rig.now).total_seconds())
    assert "HTTP 503. Shadow has stopped trying." in await page_at(rig, incident.path)


async def test_an_incidents_examples_show_the_metric_that_moved(rig):
    await rig.traffic(30, metrics={"cost": 7.25})
    await rig.tick(15)
    (incident,) = await rig.alerts.incidents()
    assert (await page_at(rig, incident.path)).partition("The worst examples")[2].count("$7.25") == 5


async def test_a_recovery_shows_before_it_is_proven_and_goes_with_a_relapse(rig):
    incident = await rig.drop()
    assert not incident.recovering
    await rig.traffic(100)
    await rig.tick()
    incident = await rig.alerts.incident(incident.id)
    assert (incident.state, incident.recovering) == ("firing", True)
    shown = await page_at(rig, incident.path)
    assert "Recovery is under way" in shown
    assert "Correctness is back at 4.80 where 4.80 was expected, over 100 units" in shown
    await rig.traffic(20, BAD)
    await rig.tick()
    assert "Recovery is under way" not in await page_at(rig, incident.path)


async def test_lifting_an_inherited_silence_pages_now_and_at_the_next_return(rig):
    async def relapse():
        await rig.recover()
        await rig.traffic(40, BAD)
        await rig.tick()
        return (await rig.alerts.incidents())[0]

    await rig.alerts.silence((await rig.drop()).id, "ada", 86_400)
    second = await relapse()
    assert (second.state, rig.pager.states) == ("silenced", ["firing", "resolved"])
    lifted = await rig.alerts.unsilence(second.id, "bo")
    assert (lifted.state, lifted.silenced.lifted_by) == ("firing", "bo")
    with pytest.raises(Conflict, match="not silenced"):
        await rig.alerts.unsilence(second.id, "bo")
    rig.crash()
    await rig.tick((datetime.now(UTC) - rig.now).total_seconds())
    assert rig.pager.states == ["firing", "resolved", "firing"]
    assert (await relapse()).silenced is None


async def test_the_sign_in_address_shows_the_form_only_to_those_who_need_it(rig):
    assert "<h1>Overview" in await page_at(rig, "/signin")
    token = "a long enough token for the dashboard"
    async with (
        listening(build_app(rig.backend, Guard({Access.FULL: token})), "127.0.0.1:0", "test") as url,
        aiohttp.ClientSession(url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as session,
    ):
        form = await session.get("/signin")
        assert (form.status, 'name="token"' in await form.text()) == (200, True)
        await session.post("/signin", data={"token": token})
        assert (await session.get("/signin")).url.path == "/"
