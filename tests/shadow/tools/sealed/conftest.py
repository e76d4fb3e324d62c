import ssl
from contextlib import AsyncExitStack

import aiohttp
import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from sampler import Response
from shadow.config import Config
from shadow.tools.replays import Replay
from shadow.tools.sealed import SealedGateway, ties
from tests.waiting import free_port


class Rig:
    """A gateway on loopback, and one real HTTPS server behind it that keeps a ledger."""

    def __init__(self, stack, folder, authority):
        self.enter, self.folder, self.authority = stack.enter_async_context, folder, authority
        self.ledger, self.handler = [], None

    async def serve(self):
        async def handle(request):
            self.ledger.append(
                (request.method, request.raw_path, dict(request.headers), await request.read())
            )
            return await self.handler(request) if self.handler else web.json_response({"real": True})

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.authority.issue_cert("localhost").configure_cert(context)
        server = RawTestServer(handle)
        await server.start_server(ssl=context)
        await self.enter(server)
        self.upstream = f"localhost:{server.port}"

    def config(self, tools=(), **keys):
        candidate = {"name": "build", "url": "http://localhost:9", "gateway_listen": self.address, **keys}
        return Config(data_dir=self.folder, candidates=[candidate], tools=tools)

    async def open(self, tools=(), **keys):
        self.port = free_port()
        self.address, self.proxy = f"127.0.0.1:{self.port}", f"http://127.0.0.1:{self.port}"
        config = self.config(tools, **keys)
        self.gateway = await self.enter(SealedGateway(config.candidates[0], config))
        self.ca = self.folder / "ca.pem"
        self.ca.write_bytes(self.gateway.ca_pem)
        self.trust = ssl.create_default_context(cafile=self.ca)
        self.trust.verify_flags |= ssl.VERIFY_X509_STRICT
        connector = aiohttp.TCPConnector(ssl=self.trust)
        self.client = await self.enter(aiohttp.ClientSession(connector=connector, proxy=self.proxy))

    async def call(self, method, url, **options):
        async with self.client.request(method, url, **options) as reply:
            return reply.status, await reply.json()

    async def steps(self, act, recording=()):
        """Plays one replay in which the candidate does `act(replay_id)`, and returns its steps."""

        async def send(replay_id):
            await act(replay_id)
            return Response(200, (), b"", 0.1)

        return (await self.gateway.replays.play(Replay("sample", recording), send))[1]


@pytest.fixture
async def rig(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "upstream.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "upstream.pem"))
    monkeypatch.setattr(ties, "_PROBE_SECONDS", 0.2)
    async with AsyncExitStack() as stack:
        rig = Rig(stack, tmp_path, authority)
        await rig.serve()
        yield rig
