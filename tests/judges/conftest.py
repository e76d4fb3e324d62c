import pytest

from judges.catalog import load_litellm
from tests.judges.scripted import serving


@pytest.fixture
def provider():
    load_litellm()
    with serving() as provider:
        yield provider
