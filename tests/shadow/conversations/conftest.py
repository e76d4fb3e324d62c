import pytest

from tests.shadow.conversations.rig import Stage


@pytest.fixture
async def stage():
    async with Stage() as stage:
        yield stage
