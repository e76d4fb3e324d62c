"""Each module gets its own store, since a process can have only one embedded store open."""

import asyncio
import threading
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field

import pytest
import requests
from playwright.sync_api import sync_playwright

from tests.absent import need_program
from tests.shadow.server.dashboard.world import config_for, fill, serving

_OFFLINE = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@dataclass
class Site:
    """A server on a thread of its own. A path can name a comparison: /comparisons/{sound}."""

    loop: asyncio.AbstractEventLoop
    backend: object = None
    url: str = ""
    sides: dict = field(default_factory=dict)

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def at(self, path):
        return self.url + path.format(**self.sides)

    def get(self, path, **query):
        reply = requests.get(self.at(f"/api/v1{path}"), query, timeout=60)
        assert reply.ok, reply.text
        return reply.json()

    def post(self, path, **body):
        return requests.post(self.at(f"/api/v1{path}"), json=body, timeout=60)


@contextmanager
def open_site(config, guard=None):
    site, stack = Site(asyncio.new_event_loop()), AsyncExitStack()
    threading.Thread(target=site.loop.run_forever, daemon=True).start()
    try:
        site.backend, site.url = site.run(stack.enter_async_context(serving(config, guard)))
        yield site
    finally:
        site.run(stack.aclose())
        site.loop.call_soon_threadsafe(site.loop.stop)


@pytest.fixture(scope="session")
def new_site():
    return open_site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with open_site(config_for(tmp_path_factory.mktemp("site"), "sound", "defective")) as site:
        site.sides = site.run(fill(site.backend))
        yield site


@pytest.fixture(scope="module")
def browser():
    program = need_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_OFFLINE)


@pytest.fixture
def page(browser):
    """Fails its test on a console error, a refusal by the content security policy among them."""
    page = browser.new_page()
    page.errors, page.requested = [], []
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("request", lambda request: page.requested.append(request.url))
    yield page
    page.close()
    assert not page.errors
