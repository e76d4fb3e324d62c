"""Production alone, through real processes and a scripted judge, to a real Alertmanager and its receiver."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from aiohttp import web

from shadow.demo import chat, customers
from shadow.demo.agents import agent_app
from shadow.demo.judge import judge_app
from shadow.demo.shop import shop_app
from tests.absent import need_program
from tests.harness import scripted_judge
from tests.shadow.alerts.rig import Pager
from tests.waiting import answers, eventually, free_port


@pytest.fixture
def pager(services):
    pager = Pager()
    pager.url = services.serve(pager.app)
    return pager


@pytest.fixture
def alertmanager(tmp_path, pager):
    program, address = need_program("prometheus-alertmanager", "alertmanager"), f"127.0.0.1:{free_port()}"
    config = tmp_path / "alertmanager.yml"
    route = {"receiver": "on-call", "group_by": ["incident"], "group_wait": "0s", "group_interval": "1s"}
    receiver = {"name": "on-call", "webhook_configs": [{"url": f"{pager.url}/on-call"}]}
    config.write_text(json.dumps({"route": route, "receivers": [receiver]}))
    places = [f"--config.file={config}", f"--storage.path={tmp_path / 'alertmanager'}"]
    process = subprocess.Popen(
        [program, *places, f"--web.listen-address={address}", "--cluster.listen-address="]
    )
    try:
        eventually(lambda: answers(f"http://{address}/-/ready"))
        yield f"http://{address}"
    finally:
        process.kill()
        process.wait()


def test_a_quality_drop_in_production_alone_reaches_alertmanager_once_and_resolves(
    shadow, services, pager, alertmanager
):
    broken = False

    def traffic(count, seed):
        with ThreadPoolExecutor(8) as clients:
            assert all(reply.ok for reply in clients.map(shadow.ask, customers.requests(count, seed)))

    def alerts():
        return requests.get(f"{alertmanager}/api/v2/alerts", timeout=10).json()

    @web.middleware
    async def outage(request, handler):
        if broken:
            return await chat.respond(request, await chat.receive(request), "Computer says no.")
        return await handler(request)

    app = agent_app("sound", services.serve(shop_app()))
    app.middlewares.append(outage)
    shadow.configure(
        production={"url": services.serve(app)},
        # The killed proxy holds the watermark until it expires.
        server={"interval": 1, "proxy_expiry": 8},
        judges=[scripted_judge(services.serve(judge_app()))],
        # This machine's load is no part of the story, so latency may rise.
        drift={"warm_up_units": 60, "tolerance": 1000},
        alerts={"receivers": [{"kind": "alertmanager", "url": alertmanager}]},
    )
    process = shadow.run()
    traffic(70, seed=1)
    eventually(lambda: any(each["pinned"] for each in shadow.get("/baseline")["metrics"]))
    assert alerts() == []

    broken = True
    traffic(25, seed=2)
    (alert,) = eventually(alerts)
    incident = alert["labels"]["incident"]
    assert alert["labels"]["severity"] == "critical"
    assert alert["generatorURL"] == f"{shadow.server}/incidents/{incident}"
    assert f"{shadow.server}/samples/" in alert["annotations"]["description"]

    eventually(lambda: pager.at("on-call"))
    shadow.kill(process)
    shadow.run()
    silenced = shadow.command("alerts", "silence", incident, "--for", "1h", "--by", "ada")
    assert "ada silenced it until" in silenced.stdout, silenced.stderr
    eventually(lambda: alerts()[0]["status"]["silencedBy"])
    # Alertmanager says nothing of a silenced alert, not even that it is over.
    assert "ada lifted the silence" in shadow.command("alerts", "unsilence", incident, "--by", "ada").stdout
    eventually(lambda: not alerts()[0]["status"]["silencedBy"])

    broken = False
    traffic(220, seed=3)
    eventually(lambda: [each["status"] for each in pager.at("on-call")] == ["firing", "resolved"])
    assert alerts() == []
    assert [(each["id"], each["state"]) for each in shadow.get("/incidents")["incidents"]] == [
        (incident, "resolved")
    ]
