import pytest

from shadow_asgi import ShadowMiddleware, outbox
from tests.middleware.parts import ScriptedListener, answering


@pytest.fixture
def listener(services):
    return ScriptedListener(services)


@pytest.fixture
def wrap(listener, monkeypatch):
    """Wraps an app in middleware that samples everything and posts often to the scripted listener."""
    monkeypatch.setattr(outbox, "INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(outbox, "FLUSH_SECONDS", 30)
    made = []

    def wrap(app=None, **options):
        made.append(ShadowMiddleware(app or answering(), **{"url": listener.url, "rate": 1} | options))
        return made[-1]

    yield wrap
    listener.thawed.set()
    for middleware in made:
        middleware.close()
