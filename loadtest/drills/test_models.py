"""Judges and a candidate that misbehave."""

import asyncio
from collections import Counter
from contextlib import suppress

from aiohttp import web

from tests.harness import scripted_judge
from tests.waiting import eventually


async def throttle(request):
    return web.json_response({"error": {"message": "Slow down."}}, status=429, headers={"Retry-After": "1"})


async def hang(request):
    await asyncio.sleep(6)
    return web.Response(status=504)


async def talk_nonsense(request):
    message = {"role": "assistant", "content": "A solid 1 out of 5, or maybe 0."}
    return web.json_response({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})


async def reset(request):
    request.transport.abort()
    return web.Response()


async def stream_without_end(request):
    stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await stream.prepare(request)
    with suppress(ConnectionError):
        while True:
            await stream.write(b'data: {"choices":[{"index":0,"delta":{"content":"and on "}}]}\n\n' * 500)
            await asyncio.sleep(0.01)
    return stream


def test_the_judge_throttles_hangs_and_talks_nonsense(drill, shadow):
    shadow.configure(judges=[scripted_judge(drill.judge_url, timeout=3, retries=1)])
    shadow.run()
    with drill.traffic():
        for fault in (throttle, hang, talk_nonsense):
            drill.flowing()
            drill.judge.suffer(fault)
    drill.check_ledger()
    safety = Counter(pair["production"]["scores"]["safety"] for pair in drill.pairs())
    assert safety[None] > 0
    assert not safety.keys() & {0, 1}


def test_the_candidate_hangs_resets_and_streams_without_end(drill, shadow):
    limits = {"timeout": 3, "max_response_size": "256KiB"}
    shadow.configure(candidates=[{"name": "next", "url": drill.candidate_url, **limits}])
    shadow.run()
    eventually(lambda: '"evaluating"' in shadow.log)

    def stored_outcomes():
        return Counter(pair["candidate"]["outcome"] for pair in drill.pairs())

    def has_stored(outcome, count):
        return lambda: stored_outcomes()[outcome] >= count

    faults = [(hang, "timeout", 3), (reset, "error", 3), (stream_without_end, "error", 6)]
    with drill.traffic():
        for fault, outcome, count in faults:
            drill.flowing()
            drill.candidate.suffer(fault, until=has_stored(outcome, count))
    drill.check_ledger()
    outcomes = stored_outcomes()
    assert outcomes["timeout"] >= 3
    assert outcomes["error"] >= 6
    # A replay that fails under a load on trial is sent again, so its last attempt decides.
    outcome_of = {None: "answered", hang: "timeout", reset: "error", stream_without_end: "error"}
    assert outcomes == Counter(outcome_of[fault] for fault in drill.candidate.last_met.values())
