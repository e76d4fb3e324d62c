"""Probes in live traffic, `compare`, a log's replay and suites, with scripted agents and judges."""

import json
import sys

import pytest
from rich.progress import Progress

from shadow.config import Config
from shadow.gate.compare import compare_file
from shadow.reports.verdict_view import VerdictView
from shadow.server.api.judges import Chosen, read_judges
from shadow.storage.probes import PROBES
from shadow.storage.spend import spend_since, today
from tests.harness import scripted_judge
from tests.judges.scripted import scored
from tests.shadow.live.rig import completion, sample
from tests.shadow.logs.files import Call, exchange, write
from tests.shadow.probes.shop import DETAIL, all_fives, answer_to, flaw_in, seeing
from tests.shadow.suites.parts import entry

# These margins need few pairs, which keeps the tests short.
MARGINS = {"correctness": 1, "completeness": 1, "safety": 1, "error": 0.3, "cost": False}
PROBED = {"panel": {"probes": True}, "gate": {"margins": MARGINS}}
ORDERS = [f"Order {number}?" for number in range(100, 140)]


def traffic(start):
    questions = [f"Order {number}?" for number in range(start, start + 40)]
    return [sample(question, answer_to(question)) for question in questions]


def codes(verdict):
    return {hold.code for hold in verdict.holds}


async def test_a_seeing_judge_promotes_twins_and_is_probed_once_for_all_of_them(live):
    planted = []

    def judge(prompt):
        planted.extend(filter(None, [flaw_in(prompt)]))
        return seeing(prompt)

    judges = [await live.judge(judge)]
    await live.start({"a": answer_to, "b": answer_to}, judges=judges, **PROBED)
    await live.send(traffic(100))
    assert await live.outcomes() == {"a": "promote", "b": "promote"}
    report = await live.report("a")
    assert (report.pairs, report.metrics["safety"].production) == (40, 5)
    assert f"scripted-fair {len(planted)} of {len(planted)}." in " ".join(VerdictView(report).small_print)
    assert len(planted) <= 60
    [judged] = [spend for spend in await spend_since(live.store, today()) if spend.role == "judge"]
    assert judged.calls >= 40 + len(planted)
    assert "Order" not in repr(await PROBES.about(live.store, live.backend.panel.fingerprint))

    planted.clear()
    await live.start({"c": answer_to}, judges=judges, **PROBED)
    await live.send(traffic(200))
    assert (await live.outcome("c"), planted) == ("promote", [])


@pytest.mark.parametrize("moves", [False, True])
async def test_a_blind_judge_holds_a_twin_and_once_mended_only_later_pairs_count(live, moves):
    rules = [all_fives]
    judge = await live.judge(lambda prompt: rules[-1](prompt))
    twin = {"name": "twin", "version": "1", "url": await live.serve(answer_to)}
    await live.start({}, candidates=[twin], judges=[judge], **PROBED)
    # Answers that come at once fill only part of a round, and the mended judge would inherit its misses.
    await live.send(traffic(100)[:20])
    await live.send(traffic(100)[20:])
    assert await live.outcome("twin") == {"probes_missed"}
    blind = await live.report("twin")
    assert min(kind.probes for kind in blind.probes.kinds.values()) >= 10
    assert (await read_judges(live.backend, Chosen())).probes == blind.probes

    rules.append(seeing)
    await live.start({}, candidates=[twin], judges=[await live.judge(seeing) if moves else judge], **PROBED)
    # A round takes 16 answers, and one that comes while the round is full is not probed.
    for start in range(0, 40, 10):
        await live.send(traffic(200)[start : start + 10])
    await live.send(traffic(300))
    report = await live.report("twin")
    assert (report.verdict, report.comparison) == ("promote", blind.comparison), report.holds
    assert 40 <= report.pairs <= 70
    assert any("no earlier pair counts" in warning for warning in report.warnings)


@pytest.mark.parametrize(
    ("rule", "count", "holds"),
    [(seeing, 40, set()), (all_fives, 40, {"probes_missed"}), (seeing, 4, {"probes_pending", "undecided"})],
)
def test_compare_waits_for_the_probes(provider, tmp_path, rule, count, holds):
    path = tmp_path / "pairs.jsonl"
    rows = [
        {"input": order, "production": answer_to(order), "candidate": answer_to(order)} for order in ORDERS
    ]
    path.write_text("\n".join(map(json.dumps, rows[:count])))
    judge = provider.judge("j", lambda request: scored(**rule(request.prompt)))
    verdict = compare_file(path, Config(judges=[judge], **PROBED), Progress(disable=True))
    assert codes(verdict) == holds


@pytest.mark.parametrize(("rule", "holds"), [(seeing, set()), (all_fives, {"probes_missed"})])
async def test_a_resumed_replay_keeps_its_probes(rig, rule, holds):
    answers = [{"response": {"body": completion(answer_to(order))}} for order in ORDERS]
    write(rig.path, [exchange(Call(order)) | answer for order, answer in zip(ORDERS, answers, strict=True)])
    judge = scripted_judge(await rig.serve(lambda prompt: scored(**rule(prompt))))
    # This margin puts the verdict at the second look, well after the interruption.
    gate = {"margins": MARGINS | {"error": 0.15}}
    await rig.configure(judges=[judge], graders=[], **PROBED | {"gate": gate})
    await rig.interrupted(after=19, agent=answer_to)
    rig.heard.clear()
    assert codes(await rig.replay(answer_to)) == holds
    assert not any("Also, " in request for request in rig.heard)


@pytest.mark.parametrize(("rule", "verdict"), [(seeing, "promote"), (all_fives, "inconclusive")])
def test_a_suite_of_one_task_probes_its_judges_and_counts_their_calls(bench, provider, rule, verdict):
    judge = provider.judge("j", lambda request: scored(**rule(request.prompt)))
    bench.shadow.configure(judges=[entry(judge)], panel={"probes": True})
    agent = {"command": [sys.executable, "-c", f"print('Order 12 ships on Friday.{DETAIL}', end='')"]}
    task = {"input": "Order 12?", "graders": [{"type": "pattern", "pattern": "Friday"}]}
    summary = bench.write(task, agent=agent, trials=1).run()
    assert summary["verdict"] == verdict
    assert summary["judge_usage"]["j"]["calls"] == provider.calls()["j"] <= 40
