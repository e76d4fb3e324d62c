"""A comparison is judged and replayed only as much as its verdict needs."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

from sampler import load_salt
from shadow.alerts.health import candidate_faults, faults
from shadow.gate import watermark
from shadow.reports.verdict_view import VerdictView
from shadow.storage.paces import PACES, PaceSet
from shadow.worker import thinning
from shadow.worker.thinning import Thinning
from stats import Pace
from tests.harness import scripted_judge
from tests.judges.scripted import scored
from tests.sampler.rig import until
from tests.shadow.live.rig import RIGHT, WRONG, Failure, completion, questions, sample, twin

REWORDED = "On Friday it ships."
# These margins need few pairs, and the cost needs more than the scores.
GATE = {"margins": {"correctness": 1, "safety": 1, "error": 0.3, "cost": 2}}


class Judge:
    def __init__(self):
        self.calls = 0

    def __call__(self, transcript):
        self.calls += 1
        return {"correctness": 1} if WRONG in transcript else {}


async def heard(live, name):
    """Returns the report, once the evaluator has had time to read the pace that it sets."""
    report = await live.report(name)
    await asyncio.sleep(0.5)
    return report


async def test_one_answer_is_judged_once_whoever_gave_it(live):
    judge = Judge()
    agents = {"twin": twin, "one": lambda question: REWORDED, "other": lambda question: REWORDED}
    await live.start(agents, judges=[await live.judge(judge)], gate=GATE)
    await live.send(questions(5))
    assert judge.calls == 10
    for name in agents:
        report = await live.report(name)
        assert (report.metrics["correctness"].units, report.metrics["correctness"].missing) == (5, 0)


async def test_judging_follows_the_verdict_and_a_tenth_withdraws_a_promotion(live, monkeypatch):
    monkeypatch.setattr(thinning, "_READ_SECONDS", 0.05)
    judge, says = Judge(), [REWORDED]

    def billed(transcript):
        usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
        return completion(scored(**judge(transcript))) | {"usage": usage}

    priced = scripted_judge(await live.serve(billed), input_price=1000, output_price=0)
    await live.start({"next": lambda question: says[0]}, judges=[priced], gate=GATE)
    await live.send(questions(30))
    report = await heard(live, "next")
    assert [name for name, metric in report.metrics.items() if metric.state == "undecided"] == ["cost"]
    assert (report.spent.judge_calls, report.spent.candidate_calls, judge.calls) == (60, 30, 60)
    assert "Spent: 60 judge calls ($1.20) and 30 candidate calls" in " ".join(VerdictView(report).small_print)

    # While cost is decided, production is judged for drift, and the candidate is only replayed.
    await live.send([sample(f"More {number}?") for number in range(90)])
    report = await heard(live, "next")
    trickle = report.metrics["correctness"].units - 30
    assert report.verdict == "promote"
    assert (report.metrics["cost"].units, report.metrics["correctness"].missing) == (120, 0)
    assert trickle < 18
    assert (judge.calls, report.spent.judge_calls) == (60 + 90 + trickle, 60 + 2 * trickle)

    says[0], calls_before = WRONG, judge.calls
    live.asked.clear()
    await live.send([sample(f"Worse {number}?") for number in range(250)])
    report = await heard(live, "next")
    replayed = [question for question in live.asked if question.startswith("Worse")]
    assert len(replayed) + report.skips["thinned"] == 250
    assert len(replayed) < 50
    assert judge.calls - calls_before == 250 + len(replayed)
    assert not report.lost
    assert report.verdict != "promote"

    await live.backend.gates.restart("next", None, "Ada", "Mended.")
    await heard(live, "next")
    await live.send([sample(f"Again {number}?") for number in range(10)])
    assert (await live.report("next")).metrics["correctness"].units == 10


async def test_thinning_pages_nobody_and_hides_no_kind_of_request(live, monkeypatch):
    monkeypatch.setattr(thinning, "_READ_SECONDS", 0.05)
    monkeypatch.setattr(thinning, "draw", lambda key: 0.5)
    await live.start({"next": twin}, gate=GATE)
    await live.send(questions(120))
    assert (await heard(live, "next")).verdict == "promote"

    await live.send(questions(300))
    report = await live.report("next")
    assert (report.verdict, report.skips, report.lost) == ("promote", {"thinned": 300}, {})
    now, mark = datetime.now(UTC), await watermark.read(live.store, live.config.server.proxy_expiry)
    assert await faults(live.store, live.config, mark, now, now, ()) == []
    comparison = await live.backend.gates.comparison("next")
    assert await candidate_faults(live.store, comparison, live.config.alerts.pipeline, now) == []

    # These are a fiftieth of the sample, but a thirteenth of the replays.
    monkeypatch.setattr(thinning, "draw", lambda key: 0.0)
    await live.send([sample(f"Search {number}", web_search_options={}) for number in range(10)])
    assert await live.outcome("next") == {"uncompared"}


async def test_a_conversation_keeps_its_pace_through_a_change_and_a_restart(live, monkeypatch):
    monkeypatch.setattr(thinning, "_READ_SECONDS", 0.05)
    await live.start({"next": twin})

    def turns(number, chats):
        return [sample(f"{chat} turn {number}", session=str(chat)) for chat in chats]

    await live.send(turns(1, range(10)))
    comparison = (await live.backend.gates.comparison("next")).id
    await PACES.append(live.store, comparison, PaceSet(Pace.THINNED))
    await asyncio.sleep(0.5)
    await live.send([*turns(2, range(10)), *turns(1, range(10, 40)), *turns(2, range(10, 40))])
    chats = [int(question.split()[0]) for question in live.asked]
    assert set(range(10)) <= set(chats)
    assert len(set(chats)) < 25
    assert {chats.count(chat) for chat in chats} == {2}

    await PACES.append(live.store, comparison, PaceSet(Pace.JUDGED))
    restarted = Thinning(live.store, await load_salt(live.config.queue, live.folder))
    await restarted.read()
    (last,) = await live.send([sample("Now")])
    for chat, third in enumerate(turns(3, range(41))):
        third = replace(third, captured_at=last.captured_at)
        paces = await restarted.paces(third, {"next": comparison}, live.config.gate)
        assert paces["next"] is (Pace.JUDGED if chat in chats or chat == 40 else Pace.THINNED)


async def test_a_loss_that_was_drawn_unjudged_stays_out_of_the_scores_when_it_is_retried(live, monkeypatch):
    monkeypatch.setattr(thinning, "_READ_SECONDS", 0.05)
    monkeypatch.setattr(thinning, "draw", lambda key: 0.5)
    says = [RIGHT]
    candidate = {"name": "next", "url": await live.serve(lambda question: says[0]), "retry_for": 0.01}
    await live.start({}, candidates=[candidate], judges=[await live.judge(Judge())], gate=GATE)
    await live.send(questions(30))
    await heard(live, "next")
    says[0] = Failure(429)
    await live.send([sample("Late?")])
    report = await live.report("next")
    assert (report.metrics["correctness"].missing, report.metrics["error"].missing) == (0, 1)

    says[0] = REWORDED
    await PACES.append(live.store, report.comparison, PaceSet(Pace.JUDGED))

    async def is_answered():
        return not (await live.report("next")).lost

    await until(is_answered, 60)
    report = await live.report("next")
    assert (report.metrics["correctness"].units, report.metrics["error"].units) == (30, 31)
