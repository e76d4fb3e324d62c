import asyncio
from functools import partial
from types import SimpleNamespace

from shadow.core import retry
from shadow.core.retry import SharedRetry


class Service:
    """Down for as many calls as `failures`, and for ever to a request for poison."""

    def __init__(self, failures):
        self.failures = failures
        self.calls = self.at_once = self.most_at_once = 0

    async def call(self, request):
        self.calls += 1
        if self.calls <= self.failures or request == "poison":
            raise ConnectionError
        self.at_once += 1
        self.most_at_once = max(self.most_at_once, self.at_once)
        await asyncio.sleep(0.01)
        self.at_once -= 1
        return request


async def test_the_first_retry_that_succeeds_lets_all_go():
    room, service = SharedRetry(ConnectionError, pause=0.5), Service(failures=20)
    served = await asyncio.gather(*(room.run(partial(service.call, each)) for each in range(20)))
    assert served == list(range(20))
    assert service.most_at_once > 10


async def test_work_that_can_never_succeed_holds_up_nobody():
    room, service = SharedRetry(ConnectionError, pause=0.1), Service(failures=3)
    poisoned = asyncio.create_task(room.run(partial(service.call, "poison")))
    async with asyncio.timeout(60):
        assert await asyncio.gather(*(room.run(partial(service.call, each)) for each in "ab")) == [*"ab"]
    assert poisoned.cancel()


async def test_retries_slow_down_only_after_enough_failures_for_a_page_in_each_outage(monkeypatch):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(retry, "asyncio", SimpleNamespace(sleep=sleep, Lock=asyncio.Lock))
    monkeypatch.setattr(retry, "time", SimpleNamespace(monotonic=lambda: sum(pauses) + len(pauses)))
    monkeypatch.setattr(retry, "random", SimpleNamespace(uniform=lambda *_: 0))
    room = SharedRetry(ConnectionError, pause=5, slow_after=20)
    for _ in range(2):
        await sleep(0)
        began = len(pauses)
        await room.run(partial(Service(failures=23).call, "a"))
        assert list(filter(None, pauses[began:])) == [5] * 19 + [30] * 4
