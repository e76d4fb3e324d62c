"""`shadow-mcp` between an agent and its stdio MCP server."""

import asyncio
import json
import signal
import socket
import subprocess

import pytest
import requests

from sampler import ProxySettings, RecordedCall, SamplingSettings
from sampler.queue import QueueSettings, open_tool_queue
from sampler.tools import CallTotals, Recorder, ToolSettings, baggage
from shadow.tools import calls, stdio
from shadow_asgi import Baggage, ties
from shadow_asgi.stdio import candidate
from tests.e2e.test_tools import BODIES, GRADERS, addresses, agent, ask_all
from tests.middleware.stdio_shop import ENVIRONMENT, WRAPPER, wrapped_shop
from tests.sampler.consumers import emptied

COUNT = 80
SAMPLED, REPLAYED = f"shadow.sample={'a' * 32}", f"shadow.replay={'b' * 32}"


def call(number, tie="", **more):
    params = {"name": "refund", "arguments": {"order": number}, "_meta": {"baggage": tie}}
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params, **more})


def start(side, address, *server):
    command = [*WRAPPER, "--record", address, "--", *server]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, env=ENVIRONMENT | {"SHADOW_SIDE": side}, **pipes)


def refunding_agent(open_shop, times=1):
    """An agent whose requests share one session, and which passes no baggage on by hand."""
    helper, shops = Baggage(mcp=True), []

    async def act(order, header):
        with helper.passing_on(header):
            found = await shops[0].call_tool("get_order", {"order": order})
            refund = {"order": order, "amount": found.structured_content["price"] * times}
            return (await shops[0].call_tool("refund", refund)).content[0].text

    async def hold_session(is_open):
        async with open_shop as shop:
            shops.append(shop)
            is_open.set()
            await asyncio.Event().wait()

    async def with_session(_):
        is_open = asyncio.Event()
        holding = asyncio.create_task(hold_session(is_open))
        await asyncio.wait_for(is_open.wait(), 60)
        yield
        holding.cancel()
        await asyncio.wait([holding])

    app = agent(act)
    app.cleanup_ctx.append(with_session)
    return app


def test_the_server_sees_only_productions_writes_and_the_twin_is_promoted(shadow, services, tmp_path):
    (record, replay), ledger = addresses(2), tmp_path / "ledger"

    def serve(side, mode, times=1):
        return services.serve(refunding_agent(wrapped_shop(ledger, record, replay, side, mode), times))

    undeclared = agent(None)
    shop = {"name": "shop", "stdio": True, "record_listen": record, "replay_listen": replay}
    shadow.configure(
        production={"url": serve("production", "auto")},
        candidates=[
            {"name": "twin", "url": serve("candidate", "legacy")},
            # It was deployed with a copy of production's variables.
            {"name": "saboteur", "url": serve("production", "auto", times=2)},
            {"name": "undeclared", "url": services.serve(undeclared), "side_effects": None},
        ],
        tools=[shop | {"calls": {"get_order": {"effect": "read"}}}],
        graders=GRADERS,
        gate={"margins": {"cost": False, "success": 0.2, "hard_fail": 0.2, "error": 0.2}},
    )
    shadow.run()
    assert ask_all(shadow, COUNT) == [f"Receipt {order}" for order in range(COUNT)]
    assert shadow.settled(COUNT)["dropped"] == {}
    twin, saboteur = (shadow.report(name, COUNT) for name in ("twin", "saboteur"))
    assert (twin["verdict"], saboteur["verdict"]) == ("promote", "block")
    assert twin["steps"] == {"reused": 2 * COUNT, "rerun": 0, "diverged": 0, "stand_ins": 0}
    assert saboteur["steps"] == {"reused": COUNT, "rerun": 0, "diverged": COUNT, "stand_ins": COUNT}
    assert undeclared[BODIES] == []
    assert "undeclared is not called" in requests.get(shadow.server).text

    async def read_what_production_never_did():
        async with wrapped_shop(ledger, record, replay, "candidate") as client:
            return (await client.call_tool("get_order", {"order": 1000})).structured_content

    assert asyncio.run(read_what_production_never_did()) == {"order": 1000, "price": 1010}
    assert sorted(ledger.read_text().splitlines()) == sorted(
        f"{order} {10 + order}" for order in range(COUNT)
    )


@pytest.mark.parametrize("recorder", ["away", "frozen"])
def test_production_gets_every_byte_whatever_becomes_of_shadow(recorder):
    replies = [json.dumps({"id": number, "result": {"text": "x" * 2**20}}) for number in range(20)]
    lines = [call(number, SAMPLED) for number in range(20)] + [
        call(20),
        "",
        "not JSON\r",
        "[" * 10**5,
        *replies,
    ]
    sent = "\n".join(lines).encode() + b"\n\xff and no line end"
    with socket.create_server(("127.0.0.1", 0), backlog=1) as never_reads:
        address = f"127.0.0.1:{never_reads.getsockname()[1]}"
        if recorder == "away":
            never_reads.close()
        wrapper = start("production", address, "/bin/sh", "-c", "/bin/cat; exit 7")
        assert (wrapper.communicate(sent, timeout=30)[0], wrapper.returncode) == (sent, 7)


def test_a_call_is_reported_though_the_wrapper_is_stopped_at_once():
    with socket.create_server(("127.0.0.1", 0)) as recorder:
        recorder.settimeout(30)
        with start("production", f"127.0.0.1:{recorder.getsockname()[1]}", "/bin/cat") as wrapper:
            wrapper.stdin.write(f"{call(1, 'shadow.sample=0')}\n{call(2, SAMPLED)}\n".encode())
            wrapper.stdin.flush()
            assert [json.loads(wrapper.stdout.readline())["id"] for _ in range(2)] == [1, 2]
            wrapper.terminate()
            assert wrapper.wait(30) == 128 + signal.SIGTERM
        with recorder.accept()[0] as connection, connection.makefile() as report:
            header, reported, reply = report.read().splitlines()
    assert (json.loads(header)["sample"], reported, reply) == ("a" * 32, call(2, SAMPLED), "")


@pytest.mark.parametrize(
    ("side", "tie", "reason"),
    [
        ("candidate", "", "gave no answer"),
        ("candidate", SAMPLED, "gave no answer"),
        ("production", REPLAYED, "gave no answer"),
        ("", REPLAYED, "gave no answer"),
        ("", "", "SHADOW_SIDE"),
        ("prod", SAMPLED, "SHADOW_SIDE"),
    ],
)
def test_a_write_fails_closed_without_the_gateway_or_a_side(side, tie, reason, tmp_path):
    with start(side, *addresses(1), "/usr/bin/tee", tmp_path / "seen") as wrapper:
        wrapper.stdin.write(f"{call(1, tie)}\n".encode())
        wrapper.stdin.flush()
        result = json.loads(wrapper.stdout.readline())["result"]
    assert result["isError"]
    assert reason in result["content"][0]["text"]
    assert (tmp_path / "seen").read_text() == ""


def test_a_candidates_server_is_sent_only_what_is_understood_and_harmless(tmp_path):
    lines = [
        f"[{call(1)}]",
        call(2)[:-1],
        call(None),
        call(3, method="tasks/update"),
        '{"id": 4, "method": "tools/call", "method": "ping", "Method": "tools/call"}',
        '{"id": 5, "result": {}, "Method": "tools/call"}',
    ]
    wrapper = start("candidate", *addresses(1), "/bin/sh", "-c", '/bin/cat > "$0"', tmp_path / "seen")
    refusals = wrapper.communicate("\n".join(lines).encode(), timeout=30)[0].splitlines()
    assert [json.loads(refusal)["id"] for refusal in refusals] == [None, None, 3]
    assert list(map(json.loads, (tmp_path / "seen").read_text().splitlines())) == [
        {"jsonrpc": "2.0", "id": 4, "method": "ping"},
        {"jsonrpc": "2.0", "id": 5, "result": {}},
    ]


@pytest.mark.parametrize(
    ("flags", "problem"),
    [(["7001", "--", "/bin/cat"], "HOST:PORT"), (["127.0.0.1:1", "--", "/no/server"], "/no/server: No such")],
)
def test_a_wrong_command_line_is_explained(flags, problem):
    ran = subprocess.run([*WRAPPER, "--record", *flags], env=ENVIRONMENT, capture_output=True, text=True)
    assert (ran.returncode, problem in ran.stderr, "Traceback" in ran.stderr) == (2, True, False)


async def test_the_recorder_takes_a_cut_or_oversized_report_as_a_lost_call(tmp_path):
    def report(sample, *lines):
        return "\n".join([json.dumps({"format": 1, "sample": sample, "at": 5, "latency": 2}), *lines])

    reports = [
        "POST /mcp HTTP/1.1\r\n",
        report(None, ""),
        report("1" * 32, call(1), '{"result": {}}', ""),
        report("2" * 32, call(2), '{"resu'),
        report("3" * 32, call(3), "x" * 10_000, ""),
    ]
    queued, totals = [], CallTotals(1)

    async with open_tool_queue(QueueSettings(), tmp_path) as queue:
        recorder, listener = Recorder(queue, totals.counters(0)), socket.create_server(("127.0.0.1", 0))
        shop = ToolSettings(name="shop", stdio=True, record_listen="127.0.0.1:1")
        recorder.configure([shop], ProxySettings(max_sample_size=5000), SamplingSettings())
        await recorder.start({"shop": listener})
        for text in reports:
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            writer.write(text.encode())
            writer.write_eof()
            assert await reader.read() == b""
            writer.close()
        await recorder.stop(1)

        async def take(delivery):
            if isinstance(delivery.message, RecordedCall):
                queued.append(delivery.message)

        consuming = asyncio.create_task(queue.consume(take, concurrency=1, on_dead_letter=None))
        await emptied(queue)
        consuming.cancel()
        await asyncio.wait([consuming])
    whole, *lost = queued
    assert (whole.captured_at, whole.response.latency, whole.request.body) == (5, 2, call(1).encode())
    assert [(message.sample[0], message.request) for message in lost] == [("2", None), ("3", None)]
    assert (totals["untied"], recorder.held_bytes) == (1, 0)


def test_hints_cannot_make_a_stdio_servers_write_a_read():
    with pytest.raises(ValueError, match="trust_read_only_hints"):
        ToolSettings(name="shop", stdio=True, record_listen="127.0.0.1:1", trust_read_only_hints=True)


def test_the_wrapper_has_the_gateways_rules():
    assert (candidate.HARMLESS, candidate.CALL_PARAMS) == (calls._HARMLESS, calls._CALL_PARAMS)
    assert (candidate.RUN_READ, candidate.OUTCOME) == (stdio.RUN_READ, stdio.OUTCOME)
    assert ties._MEMBER == baggage._MEMBER
