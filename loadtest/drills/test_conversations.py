"""kill -9 of an evaluator on Kafka, while a scripted twin has taken turns in and has not yet answered."""

import asyncio
import threading
import time
import uuid

from tests.shadow.conversations.rig import SERVERS
from tests.shadow.conversations.servers import Agent, Client
from tests.waiting import eventually

PROTOCOLS = [*SERVERS, "responses"]
SCRIPT = ["one", "two", "refund", "yes", "five", "six"]


def test_an_evaluator_is_killed_in_mid_conversation_and_the_twin_equals_production(
    shadow, services, running_kafka, store_url
):
    production = Agent()
    twin, topic = Agent(production.threads), f"drill-{uuid.uuid4().hex}"
    shadow.configure(
        production={"url": services.serve(production.app())},
        candidates=[{"name": "twin", "url": services.serve(twin.app())}],
        graders=[{"name": "heard", "type": "pattern", "pattern": "."}],
        sampling={"routes": ["*/runs/*", "/a2a", "/run", "/agui", "/api/chat", "*/responses"]},
        queue={"kafka": running_kafka.address, "topic": topic, "group": topic},
        store={"url": store_url},
        proxy={"heartbeat": 1},
    )
    *_, evaluator = (shadow.start(command) for command in ("proxy", "serve", "evaluate"))
    shadow.await_ready()
    clients = [Client(protocol, shadow.proxy, production) for protocol in PROTOCOLS]

    def say(*texts):
        for text in texts:
            for client in clients:
                asyncio.run(client.say(text))

    unanswered, killed = [], threading.Event()

    async def never_answer(request):
        if not request.path.endswith("/sessions"):
            unanswered.append(request.path)
            while not killed.is_set():
                await asyncio.sleep(0.05)

    def stored_pairs():
        return shadow.get("/candidates/twin/pairs", limit=1000)["pairs"]

    say(*SCRIPT[:3])
    shadow.settled(3 * len(clients))
    twin.hold = never_answer
    say(*SCRIPT[3:5])
    # The pacer decides how many turns the twin is sent at once, which on a busy machine is not all seven.
    eventually(lambda: unanswered)
    time.sleep(2)
    shadow.kill(evaluator)
    twin.hold = None
    killed.set()
    time.sleep(0.5)
    # Two take its place, so the partitions are shared out again as well.
    shadow.start("evaluate")
    shadow.start("evaluate")
    say(*SCRIPT[5:])

    sent = len(SCRIPT) * len(clients)
    eventually(lambda: shadow.get("/status")["stages"]["stored"] == sent, seconds=240)
    # A turn that met the other evaluator in its conversation has no pair until it is retried.
    eventually(lambda: len(stored_pairs()) == sent)
    assert shadow.settled(sent)["dropped"] == {}
    pairs = stored_pairs()
    assert [pair["candidate"]["metrics"].get("identical") for pair in pairs] == [1] * sent
    for client in clients:
        if client.protocol != "responses":
            assert production.threads[client.id].said == SCRIPT
    # An abandoned conversation stops short, but none has a turn twice or out of order.
    assert all(len(set(thread.said)) == len(thread.said) for thread in production.threads.values())
    print(f"\n{sent} turns, {len(unanswered)} in flight at the kill, {twin.runs} runs of the twin")
