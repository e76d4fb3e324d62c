"""An empty or stuck pipeline names its stage and the fix, in `shadow status` and on the overview alike."""

import html
import re
import time
from dataclasses import replace

from shadow.cli import status as status_command
from shadow.gate import status
from shadow.reports.rendering import render
from shadow.server.api.overview import read_overview
from stats.store import SampleRow, SpendRow, moment
from tests.sampler.rig import until
from tests.shadow.live.rig import Failure, questions, twin
from tests.waiting import free_port


async def shown(live, capsys, monkeypatch):
    """What the overview and the command say of one reading, each on one line."""
    view = await read_overview(live.backend)
    page = render("overview.html", view=view, path="/", query={}, me="", signed_in=False)
    monkeypatch.setattr(status_command, "ask_server", lambda *_: view.status)
    monkeypatch.setattr("shadow.config.load", lambda _: live.config)
    capsys.readouterr()
    status_command.status()
    texts = html.unescape(re.sub(r"<[^>]*>", "", page.replace("</t", " </t"))), capsys.readouterr().out
    return [" ".join(text.replace("`", "").split()).lower() for text in texts]


async def stuck(live):
    return [stall.stage for stall in (await status.read(live.store, live.config)).stalls]


async def test_each_stage_before_the_evaluator_is_named_in_turn(live):
    await live.start({"twin": twin})
    await live.beat(seen=0)
    assert await stuck(live) == ["seen"]
    await live.beat(seen=9, unsampled_routes={"POST /ask": 9})
    (stall,) = (await status.read(live.store, live.config)).stalls
    assert (stall.stage, stall.problem) == ("sampled", "None of the 9 requests seen was sampled.")
    assert "POST /ask" in stall.fix
    await live.send(questions(3))
    ledger = await status.read(live.store, live.config)
    assert (ledger.stalls, ledger.counts_lag, ledger.stages.judged) == ([], False, 3)


async def test_a_wrong_judge_key_is_not_blamed_on_the_clients(live, capsys, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "wrong")
    judge = await live.judge(lambda _: Failure(401, "Incorrect API key."))
    await live.start({"twin": twin}, judges=[judge | {"api_key_env": "JUDGE_KEY"}])
    await live.queue.send([replace(sample, captured_at=time.time()) for sample in questions(4)])

    async def is_named():
        return await stuck(live) == ["judged"]

    await until(is_named, 60)
    for text in await shown(live, capsys, monkeypatch):
        assert "stuck at judged" in text
        assert "check the api key in judge_key" in text
        assert "seen not yet counted" in text
        assert "on the way not yet counted" in text
        assert "point your clients" not in text


async def test_a_judge_that_answers_in_prose_has_judged_nothing(live, capsys, monkeypatch):
    await live.start({"twin": twin}, judges=[await live.judge(lambda _: "It seems a fine answer to me.")])
    await live.send(questions(3))
    for text in await shown(live, capsys, monkeypatch):
        assert "the judges gave no score to the last 3 answers" in text
        assert "not the json that was asked for" in text
        assert re.search(r"judged (stuck )?0 .*stored 3", text)
    holds = (await live.backend.gates.report("twin")).holds
    assert "not the JSON that was asked for" in holds[0].message
    assert not [hold for hold in holds if "Add a judge" in hold.message]
    await live.start({"twin": twin}, judges=[await live.judge(lambda _: {})])
    await live.send(questions(1))
    ledger = await status.read(live.store, live.config)
    assert (ledger.stalls, ledger.stages.judged, ledger.stages.stored) == ([], 1, 4)


async def test_an_unreachable_candidate_is_named_though_another_answers(live, capsys, monkeypatch):
    gone = {"name": "gone", "url": f"http://127.0.0.1:{free_port()}", "retry_for": 0.01}
    await live.start({"twin": twin}, candidates=[gone])
    await live.send(questions(3))
    for text in await shown(live, capsys, monkeypatch):
        assert "stuck at replayed" in text
        assert "candidate gone gave no answer to the last 3 replays (candidate_unreachable)" in text
        assert "no connection could be made" in text
        assert "candidate twin gave no answer" not in text


async def test_thinned_samples_uncounted_arrivals_and_assumed_prices_are_shown_as_such(
    live, capsys, monkeypatch
):
    await live.start({})
    await live.beat()
    await live.stop()
    now = moment(time.time() + 0.01)
    rows = [SampleRow(now, f"s{number}", "thinned" if number else "") for number in range(46)]
    await live.store.insert([*rows, SpendRow(now, "boot", "local", "judge", 9, 0, 900, 4.81, 4.78)])
    page, terminal = await shown(live, capsys, monkeypatch)
    for text in (page, terminal):
        assert "not needed after the verdict 45" in text
        assert "dropped" not in text
        assert "seen at least 46" in text
        assert "on the way not yet counted" in text
        assert "$4.81" not in text
    assert "dollars$0.03" in page
    assert "spent today: $0.03" in terminal


async def test_samples_that_are_all_dropped_name_the_reason(live):
    await live.start({"twin": twin})
    await live.send(questions(2, every=1, path="/unknown", messages=None))
    (stall,) = (await status.read(live.store, live.config)).stalls
    assert stall.stage == "stored"
    assert "the last 2 samples (unknown_format)" in stall.problem
