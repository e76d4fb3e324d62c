"""An agent that acts, shadowed through the tool gateway by real processes."""

import itertools
import json
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import psutil
import requests
from aiohttp import web

from shadow.demo import chat
from tests.clickhouse import sql
from tests.shadow.tools.mcp_shop import mcp_client, mcp_shop
from tests.waiting import eventually, free_port

COUNT = 200
GRADERS = [{"name": "receipt", "type": "pattern", "pattern": "Receipt"}]


def agent(act):
    """`act(number, baggage)` gives the reply."""

    async def complete(request):
        asked = await chat.receive(request)
        app[BODIES].append(await request.json())
        text = await act(int(asked.texts[-1].split()[0]), request.headers.get("baggage", ""))
        return await chat.respond(request, asked, text)

    app = web.Application()
    app[BODIES] = []
    app.router.add_post("/v1/chat/completions", complete)
    return app


BODIES = web.AppKey("bodies", list)


def mcp_agent(address, errs=False):
    async def act(order, baggage):
        # Both generations of the protocol, and both ways to pass the baggage on.
        tie = {"baggage": baggage}
        mode, headers, meta = ("legacy", tie, None) if order % 4 == 1 else ("auto", None, tie)
        async with mcp_client(address, mode, headers) as shop:
            found = await shop.call_tool("get_order", {"order": order}, meta=meta)
            refund = {"order": order, "amount": found.structured_content["price"], "nonce": uuid.uuid4().hex}
            if errs and order % 2:
                await shop.call_tool("close_account", {"order": order}, meta=meta)
                refund["amount"] *= 2
            return (await shop.call_tool("refund", refund, meta=meta)).content[0].text

    return agent(act)


def ask_all(shadow, count, **headers):
    def ask(order):
        message = {"role": "user", "content": f"{order} is my order. I am ana@example.com"}
        reply = shadow.ask({"model": "agent", "messages": [message], "temperature": 0.25}, **headers)
        return reply.json()["choices"][0]["message"]["content"]

    with ThreadPoolExecutor(8) as clients:
        return list(clients.map(ask, range(count)))


def addresses(count):
    return [f"127.0.0.1:{free_port()}" for _ in range(count)]


def test_an_mcp_server_sees_only_production_s_writes(shadow, services):
    record, replay, offline = addresses(3)
    calls = {"get_order": {"effect": "read", "idempotency": "strong"}, "refund": {"ignore": ["nonce"]}}
    candidate = mcp_agent(replay, errs=True)
    with mcp_shop() as (url, ledger):
        shadow.configure(
            production={"url": services.serve(mcp_agent(record))},
            candidates=[{"name": "next", "url": services.serve(candidate)}],
            tools=[
                {"name": "shop", "url": url, "record_listen": record, "replay_listen": replay, "calls": calls}
            ],
            graders=GRADERS,
            evaluator={"concurrency": 16},
            # No verdict is worked out before the end, so that no replay is thinned.
            server={"interval": 3600},
        )
        run = psutil.Process(shadow.run().pid)
        with ThreadPoolExecutor(1) as background:
            replies = background.submit(ask_all, shadow, COUNT, baggage=f"shadow.replay={'0' * 32}")
            eventually(lambda: len(candidate[BODIES]) > 40)
            next(child for child in run.children() if "--no-proxy" in child.cmdline()).kill()
            assert len(candidate[BODIES]) < COUNT
        assert replies.result() == [f"Receipt {order}" for order in range(COUNT)]
        assert shadow.settled(COUNT, seconds=300)["dropped"] == {}
        assert len(candidate[BODIES]) > COUNT

        report = shadow.report("next", COUNT)
        assert report["steps"] == {"reused": 300, "rerun": 0, "diverged": 200, "stand_ins": 200}
        assert any("50% of pairs rest on a stand-in" in each for each in report["warnings"])
        assert not any("untied" in each for each in report["warnings"])
        printed = shadow.command("gate", "--details").stdout
        assert "300 reused, 0 rerun, 200 diverged (200 stand-ins)" in printed
        (pair,) = shadow.get("/candidates/next/pairs", text="199 is my")["pairs"]
        assert [step["result"] for step in pair["production"]["steps"]][1:] == ["Receipt 199"]
        page = requests.get(f"{shadow.server}/pairs/{report['comparison']}/{pair['id']}").text
        assert page.count("This never happened") == 2

        sound, bad = mcp_agent(offline), mcp_agent(offline, errs=True)
        flags = ("--listen", f"shop={offline}", "--no-side-effects", "--candidate")
        stored = shadow.json("replay", "--limit", 10, *flags, services.serve(sound))
        assert stored["steps"] == {"reused": 20, "rerun": 0, "diverged": 0, "stand_ins": 0}
        assert stored["verdict"] not in ("promote", "block")
        assert any("Redaction changed the inputs of 10 samples" in each for each in stored["warnings"])
        assert {body["temperature"] for body in sound[BODIES]} == {0.25}
        assert "ana@" not in json.dumps(sound[BODIES])
        shadow.command("export", "-o", "pairs.jsonl")
        exported = shadow.command("replay", "pairs.jsonl", "--limit", 60, *flags, services.serve(bad))
        assert exported.returncode == 1, exported.stdout + exported.stderr
        assert "unsteady" in exported.stdout
    assert sorted(ledger) == [("refund", order, 10 + order) for order in range(COUNT)]


def test_workers_and_evaluators_share_recordings_and_their_order(shadow, services, kafka, store_url):
    record, replay = addresses(2)
    tickets, topic = itertools.count(), f"shadow-test-{uuid.uuid4().hex}"

    async def ticket(request):
        return web.Response(
            text=f"Receipt {next(tickets)} for bo@example.com" + " " * int(request.query["pad"])
        )

    def three_tickets(address):
        async def act(number, baggage):
            # A connection for each call, so that they spread over the processes.
            texts, url = [], f"http://{address}/tickets?pad={200_000 * (number == 0)}"
            for _ in range(3):
                async with aiohttp.request("POST", url, headers={"baggage": baggage}) as reply:
                    texts.append((await reply.text()).strip())
            return ", ".join(texts)

        return services.serve(agent(act))

    tool = web.Application()
    tool.router.add_post("/tickets", ticket)
    shadow.configure(
        production={"url": three_tickets(record)},
        candidates=[{"name": "next", "url": three_tickets(replay)}],
        tools=[
            {"name": "desk", "url": services.serve(tool), "record_listen": record, "replay_listen": replay}
        ],
        graders=GRADERS,
        proxy={"heartbeat": 0.5, "workers": 2, "max_sample_size": 100_000},
        queue={"kafka": kafka, "topic": topic, "group": topic, "partitions": 2},
        store={"url": store_url},
        evaluator={"concurrency": 4},
    )
    processes = [shadow.start(command) for command in ("proxy", "serve", "evaluate", "evaluate")]
    shadow.await_ready()
    eventually(lambda: shadow.log.count('"evaluating"') == 2)
    requests.post(f"http://{record}/tickets?pad=0")
    ask_all(shadow, 30)
    assert shadow.settled(30)["dropped"] == {"recording_incomplete": 1}

    pairs = shadow.get("/candidates/next/pairs")["pairs"]
    assert Counter(pair["candidate"]["text"] == pair["production"]["text"] for pair in pairs) == {True: 29}
    assert "bo@" not in json.dumps(pairs)
    assert next(tickets) == 91
    report = shadow.report("next", 29)
    assert report["steps"]["reused"] == 87
    assert any("1 tool call of production's arrived untied" in each for each in report["warnings"])
    assert 'shadow_tool_calls_total{stage="untied"} 1' in requests.get(f"{shadow.admin}/metrics").text

    def rows_about(sample):
        tables = ("tool_calls", "tool_steps", "envelopes")
        return [
            sql(store_url, f"SELECT count() > 0 FROM {each} WHERE sample = '{sample}'")[0][0]
            for each in tables
        ]

    assert shadow.post("/forget", key=pairs[0]["id"]).ok
    assert (rows_about(pairs[0]["id"]), rows_about(pairs[1]["id"])) == (["0"] * 3, ["1"] * 3)
    assert [shadow.stop(process) for process in processes] == [0] * 4
