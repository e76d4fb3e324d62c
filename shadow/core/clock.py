"""Keeps a clock that runs fast for a moment from vouching for a time that has not come."""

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
    # How long its oldest sample has been open is true, whatever its clock says.
    return replace(beat, sent_at=now, watermark=max(now - (beat.sent_at - beat.watermark), 0))
