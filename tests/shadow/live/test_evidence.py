"""Evidence is independent, current and about this build."""

import time

import pytest

from shadow.config import Config
from shadow.gate import watermark
from tests.shadow.live.rig import IS_RIGHT, RIGHT, WRONG, Failure, questions, sample, twin


def chats(count, turns):
    """The turns of some conversations, interleaved, each with its whole history."""
    histories = [[] for _ in range(count)]
    for turn in range(turns):
        for chat, history in enumerate(histories):
            question = f"Chat {chat} begins." if turn == 0 else f"And part {turn}?"
            clock = {"role": "system", "content": f"The time is {time.time()}."}
            yield sample(question, history=[clock, *history])
            history += [{"role": "user", "content": question}, {"role": "assistant", "content": RIGHT}]


@pytest.mark.parametrize(
    ("traffic", "units"),
    [
        pytest.param(lambda: list(chats(6, 50)), 6, id="six long chats"),
        pytest.param(lambda: [sample("Are you up?") for _ in range(300)], 1, id="one health check"),
        pytest.param(lambda: list(chats(260, 2)), 260, id="many short chats"),
    ],
)
async def test_conversations_and_repeats_count_once_with_no_configuration(live, traffic, units):
    await live.start({"twin": twin})
    await live.send(traffic())
    report = await live.report("twin")
    assert (report.units, report.verdict == "promote") == (units, units == 260)


async def test_a_promotion_is_for_what_the_candidate_was_and_stays_with_that_comparison(live):
    await live.start({"next": twin}, gate={"stale_after": 30})
    await live.send(questions())
    promoted = await live.report("next")
    assert promoted.verdict == "promote"
    before = live.config.candidates[0]
    changes = (
        {"url": "http://127.0.0.1:9"},
        {"path": "/v2"},
        {"headers": {"X-Build": "2"}},
        {"model": "other"},
    )
    for change in changes:
        live.backend.reload(
            Config(candidates=[{"name": "next", "url": before.url} | change], graders=[IS_RIGHT])
        )
        assert await live.outcome("next") == {"not_compared"}

    await live.start({"next": lambda question: WRONG})
    await live.send(questions(30))
    assert (await live.report("next")).comparison != promoted.comparison
    with pytest.MonkeyPatch.context() as patch:
        tomorrow = time.time() + 86_400
        patch.setattr(time, "time", lambda: tomorrow)
        finished = await live.backend.gates.assess(await live.backend.gates.by_id(promoted.comparison))
    assert finished.report.verdict == "promote"


async def test_a_candidate_that_breaks_after_its_budget_is_spent_loses_its_promotion(live):
    broken = False
    agents = {"twin": twin, "saboteur": lambda question: Failure(500) if broken else RIGHT}
    await live.start(agents, gate={"unit_budget": 300})
    await live.send(questions(1350))
    assert await live.outcomes() == {"twin": "promote", "saboteur": "promote"}
    broken = True
    # After a verdict, a tenth of these is replayed.
    await live.send([sample(f"Later {number}") for number in range(500)])
    assert await live.outcomes() == {"twin": "promote", "saboteur": {"got_worse", "budget_spent"}}


async def test_a_clock_that_runs_fast_for_a_moment_does_not_disable_the_watermark(live):
    await live.start({"twin": twin})
    await live.beat(ahead=3600)
    assert (await watermark.read(live.store, 120)).at.timestamp() <= time.time()
    still_open = time.time() - 30
    await live.beat(watermark=still_open)
    assert (await watermark.read(live.store, 120)).at.timestamp() == pytest.approx(still_open, abs=0.01)
