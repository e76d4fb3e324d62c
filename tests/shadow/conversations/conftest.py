import pytest

from tests.shadow.conversations.rig import Stage
from tests.shadow.live.conftest import live

__all__ = ["live"]


@pytest.fixture
async def stage():
    async with Stage() as stage:
        yield stage
