"""Each drill breaks something under traffic, mends it, and checks the ledger.

DRILL_SECONDS is how long a fault lasts. The default is for CI, and `make drills` sets it past every timeout.
It also sets DRILL_CLUSTER, which makes Kafka three nodes in place of one.
"""

import asyncio
import os
import threading
import time
import uuid
from collections import Counter
from contextlib import contextmanager

import pytest
import requests
from aiohttp import web

from shadow.demo import customers
from shadow.demo.agents import agent_app
from shadow.demo.judge import judge_app
from shadow.demo.shop import shop_app
from tests.absent import skip
from tests.clickhouse import ClickHouse
from tests.harness import scripted_judge
from tests.kafka import Broker, Cluster, KafkaAbsent
from tests.waiting import eventually

SECONDS = float(os.environ.get("DRILL_SECONDS", "3"))
ON_CLUSTER = bool(os.environ.get("DRILL_CLUSTER"))
_PAUSE, _MOST_REQUESTS = 0.2, 20_000


class Switch:
    """Middleware through which a drill makes a scripted service misbehave."""

    def __init__(self):
        self.fault, self.delay, self.faults, self.in_flight = None, 0, 0, 0
        # The fault that each sample's latest replay met, or None.
        self.last_met = {}

    def around(self, app):
        @web.middleware
        async def middleware(request, handler):
            self.last_met[request.headers.get("X-Shadow-Id")] = self.fault
            if self.fault:
                self.faults += 1
                return await self.fault(request)
            self.in_flight += 1
            try:
                await asyncio.sleep(self.delay)
                return await handler(request)
            finally:
                self.in_flight -= 1

        app.middlewares.append(middleware)
        return app

    def suffer(self, fault, until=lambda: True):
        """Misbehave for the length of a fault, for at least three calls, and until `until` is true."""
        self.fault, before = fault, self.faults
        time.sleep(SECONDS)
        eventually(lambda: self.faults >= before + 3 and until())
        self.fault = None


class Drill:
    def __init__(self, shadow, services):
        self.shadow, self.candidate, self.judge = shadow, Switch(), Switch()
        self.replies = Counter()
        self.extra = {}
        shop = services.serve(shop_app())
        self.production_url = services.serve(agent_app("production", shop))
        self.candidate_url = services.serve(self.candidate.around(agent_app("sound", shop)))
        self.judge_url = services.serve(self.judge.around(judge_app()))
        shadow.configure(
            production={"url": self.production_url},
            candidates=[{"name": "next", "url": self.candidate_url}],
            judges=[scripted_judge(self.judge_url)],
            proxy={"heartbeat": 1},
            server={"interval": 2, "proxy_expiry": 10},
        )

    def use_kafka(self, address, **settings):
        topic = f"drill-{uuid.uuid4().hex}"
        self.shadow.configure(queue={"kafka": address, "topic": topic, "group": topic, **settings})

    def hold(self):
        time.sleep(SECONDS)

    def flowing(self):
        """Wait until another sample is stored."""
        before = eventually(lambda: self.shadow.get("/status"))["stages"]["stored"]
        eventually(lambda: self.shadow.get("/status")["stages"]["stored"] > before, seconds=180)

    @contextmanager
    def traffic(self):
        stop = threading.Event()

        def send():
            for number in range(_MOST_REQUESTS):
                # Each request is another customer's, since the gate counts repeats as one unit.
                (body,) = customers.requests(1, seed=number)
                try:
                    self.replies[self.shadow.ask(body | self.extra).status_code] += 1
                except requests.RequestException:
                    self.replies["failed"] += 1
                if stop.wait(_PAUSE):
                    return

        client = threading.Thread(target=send)
        client.start()
        try:
            yield
        finally:
            stop.set()
            client.join()

    def pairs(self):
        return self.shadow.get("/candidates/next/pairs", limit=10_000)["pairs"]

    def check_ledger(self, *reasons, more=0):
        """No client saw an error, and each sample is stored once, thinned or counted under `reasons`."""
        assert self.replies.keys() == {200}

        def settled():
            status = self.shadow.settled(self.replies[200] + more, seconds=0)
            # A sample that waits for a retry is counted as dropped until its answer comes.
            assert status["dropped"].keys() <= {*reasons, "thinned"}
            return status

        status = eventually(settled, seconds=120 + 4 * SECONDS)
        self.check_pairs(status)
        return status

    def check_pairs(self, status):
        ids = [pair["id"] for pair in self.pairs()]
        assert len(ids) == len(set(ids)) == status["stages"]["stored"] > 0
        # The watermark has moved on, so the gate reads every one of them.
        self.shadow.report("next", len(ids))
        print(f"\nclients: {dict(self.replies)}, stored: {len(ids)}, dropped: {status['dropped']}")


@pytest.fixture
def drill(shadow, services):
    return Drill(shadow, services)


@pytest.fixture
def own_store(shadow, tmp_path):
    """A ClickHouse that the drill may kill or freeze."""
    store = ClickHouse(tmp_path / "clickhouse").start()
    shadow.configure(store={"url": store.url, "timeout": 5})
    yield store
    store.kill()


@pytest.fixture
def own_kafka(tmp_path):
    """Apache Kafka, not yet started, which the drill may kill or freeze."""
    try:
        kafka = (Cluster if ON_CLUSTER else Broker)(tmp_path / "kafka", secure=True)
    except KafkaAbsent as reason:
        skip(f"this needs Apache Kafka: {reason}")
    yield kafka
    kafka.stop()


@pytest.fixture
def running_kafka(request):
    if not ON_CLUSTER:
        return request.getfixturevalue("broker")
    cluster = request.getfixturevalue("own_kafka")
    cluster.start()
    return cluster
