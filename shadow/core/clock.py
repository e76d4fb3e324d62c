"""Corrects heartbeats from a clock that runs ahead, so that none reports a time that has not come."""

import time
from dataclasses import replace

from sampler import Heartbeat

# How many seconds ahead of ours another machine's clock may be.
CLOCK_TOLERANCE = 5


def not_after_now(beat: Heartbeat) -> Heartbeat:
    """Sets a heartbeat that comes from the future back to the present."""
    now = time.time()
    if beat.sent_at <= now + CLOCK_TOLERANCE:
        return beat
    # The age of the proxy's oldest open sample is right, whatever its clock says.
    oldest_age = beat.sent_at - beat.watermark
    return replace(beat, sent_at=now, watermark=max(now - oldest_age, 0))
