"""When a recording is whole. The sample is open from 100 to 110, and recorders expire after 60."""

from dataclasses import replace

import pytest

from sampler.messages import Request, Response, Sample
from shadow.tools.coverage import DEAD_LETTER, Coverage, coverage
from stats.store.rows import RecorderRow, moment

SAMPLE = Sample("s", 100, "v1", Request("POST", "/", (), b""), Response(200, (), b"", 10), recorder="own")
WHOLE, PENDING, BROKEN = Coverage


def heard(who, until, since=0, lost=0, mark=None, started=0, on=(0, 1), role="recorder", final=False):
    times = map(moment, (started, since, until, until if mark is None else mark))
    return RecorderRow(who, on[0], lost, role, *times, partitions=on[1], final=final)


OWN, LATER = heard("own", 115), heard("own", 400)
CASES = {
    "nobody has been heard": ([], PENDING),
    "its recorder has passed its end": ([OWN], WHOLE),
    "its recorder has not": ([heard("own", 110)], PENDING),
    "a call is open or unsent": ([heard("own", 115, mark=105)], PENDING),
    "another pod lags": ([OWN, heard("b", 108)], PENDING),
    "another partition lags": ([heard("own", 115, on=(0, 2)), heard("own", 105, on=(1, 2))], PENDING),
    "another partition is silent": ([heard("own", 115, on=(0, 2))], PENDING),
    "its recorder is yet to be heard": ([heard("e", 115, role="evaluator")], PENDING),
    "its recorder never reaches the queue": ([heard("e", 400, role="evaluator")], BROKEN),
    "a pod lost a call meanwhile": ([OWN, heard("b", 104), heard("b", 115, since=105, lost=1)], BROKEN),
    "a pod lost a call before": ([OWN, heard("b", 90), heard("b", 115, since=91, lost=1)], WHOLE),
    "a pod lost a call after": ([OWN, heard("b", 112), heard("b", 115, since=113, lost=1)], WHOLE),
    "a later pod lost a call": ([LATER, heard("b", 400, since=300, lost=1, started=200)], WHOLE),
    "a pod stopped cleanly meanwhile": ([OWN, heard("b", 105, final=True)], WHOLE),
    "a pod stopped with calls unsent": ([OWN, heard("b", 104), heard("b", 105, 105, 1, final=True)], BROKEN),
    "a pod was killed meanwhile": ([LATER, heard("b", 105)], BROKEN),
    "a pod was killed just before": ([LATER, heard("b", 98)], BROKEN),
    "a pod was killed well before": ([LATER, heard("b", 80)], WHOLE),
    "a message was unreadable": (
        [OWN, heard("x", 120, 120, 1, started=50, role=DEAD_LETTER, final=True)],
        BROKEN,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_every_recorder_must_vouch_for_the_sample(case):
    rows, expected = CASES[case]
    assert coverage(SAMPLE, rows, expiry=60, interval=1) is expected


def test_a_sample_from_a_proxy_without_tools_has_no_recording():
    assert coverage(replace(SAMPLE, recorder=None), [OWN], expiry=60, interval=1) is BROKEN
