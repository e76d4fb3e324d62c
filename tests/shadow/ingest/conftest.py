from tests.shadow.live.conftest import live

__all__ = ["live"]
