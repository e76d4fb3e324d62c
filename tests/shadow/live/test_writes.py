"""What the gate makes of a candidate's writes that are in no recording."""

import pytest

from shadow.gate import evidence
from tests.shadow.live.rig import IS_RIGHT, RIGHT, questions
from tests.shadow.live.test_refused_calls import confined

SHOP = {"name": "shop", "url": "http://shop.test", "record_listen": "127.0.0.1:1"}
SAME_CALLS = {"name": "same", "type": "agreement"}
GATE = {"margins": {"success": 0.4, "error": 0.4, "cost": False}}
COUNT = 30


async def refunds(question, post):
    await post("http://shop.test/refunds")
    return RIGHT


@pytest.mark.parametrize(
    ("graders", "untied", "outcome"),
    [
        ([IS_RIGHT], 0, {"unchecked_writes"}),
        ([IS_RIGHT, SAME_CALLS], 1, "block"),
        ([IS_RIGHT, SAME_CALLS], COUNT, {"untied_calls"}),
    ],
    ids=["unseen by the graders", "a saboteur", "a twin whose production drops its baggage"],
)
async def test_a_write_that_is_in_no_recording(live, monkeypatch, graders, untied, outcome):
    async def count_untied_calls(*_):
        return untied

    monkeypatch.setattr(evidence, "count_untied_calls", count_untied_calls)
    candidate = await confined(live, "next", refunds)
    await live.start({}, candidates=[candidate], tools=[SHOP], graders=graders, gate=GATE)
    await live.send(questions(COUNT))
    assert (await live.report("next")).steps.stand_ins == COUNT
    assert await live.outcome("next") == outcome
