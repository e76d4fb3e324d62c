"""The middleware's thread outlasts a listener that is away, and each forked worker has its own."""

import asyncio
import os

import pytest

from shadow_asgi import outbox
from tests.middleware.parts import ScriptedListener, call
from tests.sampler.rig import until
from tests.waiting import free_port

BODY = b"x" * 10_000


async def test_a_frozen_listener_costs_bounded_memory_and_every_loss_is_counted(wrap, listener):
    listener.thawed.clear()
    middleware = wrap(buffer_size=100_000)
    await call(middleware, BODY)
    await until(listener.called.is_set)
    for _ in range(99):
        assert (await call(middleware, BODY))[1]["body"] == b"ok"
        assert middleware._outbox.held_bytes <= 100_000
    listener.thawed.set()
    middleware.close()
    assert (listener.seen, len(listener.samples), listener.dropped) == (100, 8, {"buffer_full": 92})


async def test_samples_wait_for_a_dead_listener_with_one_warning(wrap, services, caplog):
    port = free_port()
    middleware = wrap(url=f"http://127.0.0.1:{port}")
    await call(middleware)
    await until(lambda: caplog.records)
    await call(middleware)
    await asyncio.sleep(0.1)
    listener = ScriptedListener(services, port)
    await until(lambda: (len(listener.samples), listener.seen) == (2, 2))
    assert len([record for record in caplog.records if record.name == "shadow_asgi"]) == 1


async def test_a_refusal_names_its_fix_and_the_report_keeps_its_id(wrap, listener, caplog, monkeypatch):
    monkeypatch.setenv("SHADOW_INGEST_TOKEN", "token-for-tests")
    listener.status = 401
    middleware = wrap()
    await call(middleware)
    await until(lambda: len(listener.refused) > 1)
    listener.status = 200
    middleware.close()
    assert listener.refused[0] == listener.refused[1] == listener.taken[0]
    assert (listener.authorization, len(listener.samples)) == ("Bearer token-for-tests", 1)
    assert "SHADOW_INGEST_TOKEN" in caplog.text
    assert "token-for-tests" not in caplog.text


async def test_only_the_exchange_that_the_listener_finds_too_large_is_dropped(wrap, listener):
    listener.max_size = 5000
    middleware = wrap()
    for body in (b"1", BODY, b"2", b"3"):
        await call(middleware, body)
    middleware.close()
    assert [sample.request.body for sample in listener.samples] == [b"1", b"2", b"3"]
    assert listener.dropped == {"too_large": 1}


async def test_shutdown_does_not_wait_for_a_frozen_listener(wrap, listener, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "FLUSH_SECONDS", 0.05)
    listener.thawed.clear()
    middleware = wrap()
    await call(middleware)
    thread = middleware._outbox._thread
    middleware.close()
    assert "at shutdown: 1" in caplog.text
    listener.thawed.set()
    thread.join()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_sends_its_own_samples_and_not_its_parents(wrap, listener, monkeypatch):
    monkeypatch.setattr(outbox, "INTERVAL_SECONDS", 600)
    middleware = wrap()
    asyncio.run(call(middleware, b"parent"))
    child = os.fork()
    if child == 0:
        try:
            asyncio.run(call(middleware, b"child"))
            middleware.close()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    middleware.close()
    assert ([sample.request.body for sample in listener.samples], listener.seen) == ([b"child", b"parent"], 2)
