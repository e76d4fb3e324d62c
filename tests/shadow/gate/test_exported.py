"""`shadow compare` reads a comparison's whole export as the gate read its pairs."""

import pytest
from aiohttp.test_utils import TestClient, TestServer
from rich.progress import Progress

from shadow.config import Config
from shadow.core.errors import UserError
from shadow.gate.compare import compare_file
from shadow.server.app import build_app
from shadow.server.guard import Guard
from stats import Thread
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


def twin_in_few_long_conversations(number):
    conversation, turn = divmod(number, 50)
    opening, previous = (f"o{conversation}", f"e{number - 1}") if turn else ("", "")
    return pair(GOOD, thread=Thread(f"r{number}", opening, previous, f"e{number}", 2 * turn + 1).encode())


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
        (twin_in_few_long_conversations, "collecting"),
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
            assert (verdict.verdict, verdict.pairs, verdict.units) == (live.verdict, live.pairs, live.units)
            assert ("candidate_losses" in [hold.code for hold in verdict.holds]) == bool(live.lost)
            assert [(part.name, part.pairs) for part in verdict.slices] == [
                (part.name, part.pairs) for part in live.slices
            ]


@pytest.mark.parametrize("column", ["slices", "thread", "captured_at"])
def test_a_cell_that_was_spoiled_is_refused_by_its_row(tmp_path, column):
    cells = {"captured_at": "2026-03-01", "slices": "{}", "thread": "", column: "north"}
    cells |= {"production_correctness": "5", "candidate_correctness": "5"}
    path = tmp_path / "pairs.csv"
    path.write_text(f"{','.join(cells)}\n{','.join(cells.values())}\n")
    with pytest.raises(UserError, match=f"row 2, column {column}"):
        compare_file(path, Config(), Progress(disable=True))
