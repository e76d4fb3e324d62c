import asyncio
from functools import partial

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
