import pytest

from tests.shadow.live.rig import Live


@pytest.fixture
async def live(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRIPTED_JUDGE_KEY", "none")
    live = Live(tmp_path)
    async with live.stack:
        await live.open()
        yield live
