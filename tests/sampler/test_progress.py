from hypothesis import given, settings
from hypothesis import strategies as st

from sampler.queue.progress import Progress
from tests.sampler.rig import heartbeat

steps = st.lists(
    st.tuples(st.sampled_from(["start", "beat", "finish", "take"]), st.integers(0, 9)), max_size=60
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(steps)
def test_offsets_are_never_committed_past_unfinished_work(steps):
    progress, offset, committed = Progress(), 0, 0
    unfinished, newest_unhandled, in_hand = [], {}, []
    wind_down = [("finish", 0)] * len(steps) + [("take", 0)] * 2
    for step, number in steps + wind_down:
        if step == "start":
            offset += 1 + number
            progress.start(offset)
            unfinished.append(offset)
        elif step == "beat":
            offset += 1
            progress.beat(offset, heartbeat(str(number % 3), seen=offset))
            newest_unhandled[str(number % 3)] = offset
        elif step == "finish" and unfinished:
            progress.finish(unfinished.pop(number % len(unfinished)))
        elif step == "take":
            in_hand = [beat.seen for beat in progress.take_due_beats()]
            assert all(beat < work for beat in in_hand for work in unfinished)
            newest_unhandled = {boot: at for boot, at in newest_unhandled.items() if at not in in_hand}
        if progress.committable is not None:
            assert (
                committed
                <= progress.committable
                <= min([*unfinished, *in_hand, *newest_unhandled.values(), offset + 1])
            )
            committed = progress.committable
    assert not newest_unhandled
    assert committed == (offset + 1 if offset else 0)
