import pytest

from tests.shadow.alerts.rig import rigged


@pytest.fixture
async def rig(tmp_path):
    async with rigged(tmp_path) as rig:
        yield rig
