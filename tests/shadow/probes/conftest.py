from tests.shadow.live.conftest import live
from tests.shadow.logs.test_replaying import rig
from tests.shadow.suites.conftest import bench, provider

__all__ = ["bench", "live", "provider", "rig"]
