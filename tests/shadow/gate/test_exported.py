"""`shadow compare` reads a comparison's whole export as the gate read its pairs."""

import pytest
from aiohttp.test_utils import TestClient, TestServer
from rich.progress import Progress

from shadow.config import Config
from shadow.core.errors import UserError
from shadow.gate.compare import compare_file
from shadow.server.app import build_app
from shadow.server.guard import Guard
from stats.store.rows import PairRow, moment
from tests.shadow.gate.test_gates import GOOD, rig  # noqa: F401

SAMPLES = 700
UNJUDGED = {"error": 0.0, "cost": 0.01, "unjudged": 1.0}


def pair(candidate, production=GOOD, **more):
    outcomes = {"production_outcome": "answered", "candidate_outcome": "answered" if candidate else ""}
    return {"production_metrics": production, "candidate_metrics": candidate, **outcomes, **more}


def twin(number):
    return pair(GOOD)


def bad_for_one_tenant(number):
    return pair(GOOD | {"correctness": 1.0} if number % 20 == 0 else GOOD)


def often_unreachable(number):
    return pair({}, skipped="candidate_unreachable") if number % 4 == 0 else pair(GOOD)


def mostly_unjudged_after_its_block(number):
    if number > 200:
        return pair(UNJUDGED, production={"error": 0.0, "cost": 0.01})
    return pair(GOOD | {"safety": 1.0} if number % 3 == 0 else GOOD)


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (twin, "promote"),
        (bad_for_one_tenant, "block"),
        (often_unreachable, "collecting"),
        (mostly_unjudged_after_its_block, "block"),
    ],
)
async def test_an_export_gives_the_verdict_of_its_comparison(rig, tmp_path, agent, expected):  # noqa: F811
    await rig.deploy(judges=[{"model": "openai/a", "scripted": True}])
    rows = []
    for number in range(SAMPLES):
        rig.now += 0.01
        slices = {"route": "/chat", "tenant": "north" if number % 20 else "Gold; =tier"}
        rows.append(PairRow(rig.comparison.id, moment(rig.now), f"s{number}", slices=slices, **agent(number)))
    await rig.store.insert(rows)
    await rig.beat()
    live = await rig.report()
    assert live.verdict == expected

    async with TestClient(TestServer(build_app(rig.backend, Guard({})))) as client:
        for name in ("pairs.csv", "pairs.jsonl"):
            reply = await client.get(f"/comparisons/{rig.comparison.id}/{name}")
            (tmp_path / name).write_bytes(await reply.read())
            verdict = compare_file(tmp_path / name, Config(), Progress(disable=True))
            assert (verdict.verdict, verdict.pairs) == (live.verdict, live.pairs)
            assert ("candidate_losses" in [hold.code for hold in verdict.holds]) == bool(live.lost)
            assert [(part.name, part.pairs) for part in verdict.slices] == [
                (part.name, part.pairs) for part in live.slices
            ]


def test_slices_that_cannot_be_read_are_refused_by_their_row(tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text("captured_at,slices,production_correctness,candidate_correctness\n2026-03-01,north,5,5\n")
    with pytest.raises(UserError, match="row 2, column slices"):
        compare_file(path, Config(), Progress(disable=True))
