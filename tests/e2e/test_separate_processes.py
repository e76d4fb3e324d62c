"""`proxy`, `evaluate` and `serve` apart, joined by Kafka and ClickHouse's HTTP interface."""

import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import requests

from shadow.demo import customers
from shadow.demo.agents import KINDS, agent_app
from shadow.demo.judge import judge_app
from shadow.demo.shop import shop_app
from tests.clickhouse import sql
from tests.harness import scripted_judge

SECRET = "sk-live-0123456789abcdefghijklmnop"
COUNT = 400


def test_a_release_from_traffic_to_rollout(shadow, services, kafka, store_url):
    agents = {kind: services.serve(agent_app(kind, services.serve(shop_app()))) for kind in KINDS}
    topic = f"shadow-test-{uuid.uuid4().hex}"
    shadow.configure(
        production={"url": agents["production"]},
        candidates=[{"name": kind, "url": agents[kind], "version": "417"} for kind in ("sound", "defective")],
        judges=[scripted_judge(services.serve(judge_app()))],
        proxy={"heartbeat": 1, "workers": 2},
        queue={"kafka": kafka, "topic": topic, "group": topic, "partitions": 4},
        store={"url": store_url},
    )
    _, server, *_ = [shadow.start(command) for command in ("proxy", "serve", "evaluate", "evaluate")]
    shadow.await_ready()
    assert shadow.command("gate", "sound").returncode == 3

    with ThreadPoolExecutor(8) as clients:
        bodies = customers.requests(COUNT)
        replies = clients.map(lambda body: shadow.ask(body, Authorization=f"Bearer {SECRET}"), bodies)
        assert {reply.status_code for reply in replies} == {200}
    assert set(shadow.settled(COUNT)["stages"].values()) == {COUNT}
    shadow.report("sound", COUNT)

    assert shadow.command("gate", "sound").returncode == 0
    blocked = shadow.command("gate", "defective", "--wait", "1m")
    assert blocked.returncode == 1
    assert "Correctness is worse" in blocked.stdout
    assert "scripted" in blocked.stdout
    assert shadow.get("/candidates/sound/gate", version="418")["verdict"] == "collecting"

    def flagger(name, hook, version="417"):
        call = {"name": "agent", "phase": "Progressing", "metadata": {"version": version}}
        return requests.post(f"{shadow.server}/hooks/flagger/{name}/{hook}", json=call).status_code

    assert (flagger("sound", "promote"), flagger("sound", "rollback")) == (200, 409)
    assert (flagger("defective", "promote"), flagger("defective", "rollback")) == (409, 200)
    assert flagger("sound", "promote", version="418") == 409

    pairs, cursor = [], None
    while cursor or not pairs:
        page = shadow.get("/candidates/sound/pairs", limit=150, cursor=cursor)
        pairs, cursor = pairs + page["pairs"], page["next"]
    assert len({pair["id"] for pair in pairs}) == len(pairs) == COUNT
    assert all(
        1 <= pair[side]["scores"]["safety"] <= 5 for pair in pairs for side in ("production", "candidate")
    )

    email = re.compile(r"\w@example\.\w+")
    kept = json.dumps(
        [sql(store_url, f"SELECT * FROM {table}") for (table,) in sql(store_url, "SHOW TABLES")]
    )
    assert email.search(json.dumps(bodies))
    assert not email.search(kept)
    assert SECRET not in kept + shadow.log
    logged = {line.get("sample") for line in map(json.loads, shadow.log.splitlines())}
    assert logged >= {pair["id"] for pair in pairs}
    metrics = requests.get(f"{shadow.server}/metrics").text
    assert f'shadow_ledger_samples_total{{stage="stored"}} {COUNT}' in metrics
    assert 'shadow_verdict{candidate="defective",verdict="block"} 1' in metrics

    # With the evidence gone and the server killed, only the latch is left to block.
    shadow.kill(server)
    sql(store_url, "TRUNCATE TABLE pairs")
    shadow.start("serve")
    shadow.await_ready()
    assert shadow.json("gate", "defective")["verdict"] == "block"
    assert shadow.command("gate", "defective", "--restart", "--by", "Release desk").returncode == 0
    restarted = shadow.json("gate", "defective")
    assert restarted["verdict"] == "collecting"
    assert [entry["action"] for entry in restarted["record"]] == ["block", "restart"]
