"""The server's alerts on a real store, with a clock that tests move, and a pager that listens on a socket."""

import itertools
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta

from aiohttp import web

from shadow.config import Config
from shadow.core.listening import listening
from shadow.server.backend import Backend
from stats.store.client import open_store
from stats.store.rows import HeartbeatRow, SampleRow
from stats.store.settings import StoreSettings

WARM_UP = 200
GOOD, BAD = (5, 5, 4, 5, 5), (1, 2, 1, 2, 2)


class Pager:
    def __init__(self):
        self.status = 200
        self.requests = []
        self.app = web.Application()
        self.app.router.add_route("*", "/{path:.*}", self._receive)

    def at(self, path="page"):
        return [body for own, _, body in self.requests if own == path]

    @property
    def states(self):
        return [body["state"] for body in self.at()]

    async def _receive(self, request):
        if self.status == 200:
            body = await request.json() if request.can_read_body else None
            self.requests.append((request.match_info["path"], request.headers, body))
        return web.Response(status=self.status)


class Rig:
    def __init__(self, store, pager, url):
        self.store, self.pager, self.url = store, pager, url
        # Acknowledgements and commands read the real clock, so stories begin in its past.
        self.now = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=30)
        self.proxy = {"boot_id": "proxy", "seen": 0, "final": False}
        self._ids = (f"s{number}" for number in itertools.count())
        self.configure()

    def configure(self, sections=None, **alerts):
        alerts = {"receivers": [{"kind": "webhook", "url": f"{self.url}/page"}], **alerts}
        self.config = Config(**{"drift": {"warm_up_units": WARM_UP}, "alerts": alerts, **(sections or {})})
        self.crash()

    def crash(self):
        """Forget all that is not in the store."""
        self.backend = Backend(self.config, self.store)
        self.alerts = self.backend.alerts

    def moments(self, count):
        """A capture time and an id for each of so many samples."""
        for _ in range(count):
            self.now += timedelta(milliseconds=10)
            yield self.now, next(self._ids)

    async def traffic(self, count, scores=GOOD, metrics=None, panel="p", **fields):
        rows = [
            SampleRow(
                at,
                sample,
                panel=panel,
                outcome="answered",
                metrics={"correctness": score, "quality": score, "error": 0, **(metrics or {})},
                issues=("wrong_fact",) if score < 3 else (),
                keys=(f"key-{sample}",),
                **fields,
            )
            for (at, sample), score in zip(self.moments(count), itertools.cycle(scores))
        ]
        await self.store.insert(rows)
        self.proxy["seen"] += count
        return rows

    async def tick(self, seconds=1, proxy=True, evaluator=True):
        """Time passes, the processes that are alive send heartbeats, and the server does its rounds."""
        self.now += timedelta(seconds=seconds)
        common = {"partition": 0, "partitions": 1, "sent_at": self.now, "watermark": self.now}
        beats = [HeartbeatRow("evaluator", role="evaluator", **common)]
        if proxy:
            beats.append(HeartbeatRow(role="proxy", production_version="v1", **self.proxy, **common))
        if evaluator:
            await self.store.insert(beats)
        await self.alerts.check(self.now)
        await self.alerts.notify(self.now)

    async def drop(self):
        """A warm-up, and then a fall in quality. Gives the incident."""
        await self.traffic(WARM_UP + 50)
        await self.traffic(40, BAD)
        await self.tick()
        (incident,) = await self.alerts.incidents()
        return incident

    async def recover(self):
        await self.traffic(1500)
        await self.tick()

    async def events(self):
        return await self.store._call(lambda client: client.command("SELECT count() FROM events"))


@asynccontextmanager
async def rigged(folder, store_url=None):
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(StoreSettings(url=store_url), folder))
        pager = Pager()
        yield Rig(store, pager, await stack.enter_async_context(listening(pager.app, "127.0.0.1:0", "test")))
