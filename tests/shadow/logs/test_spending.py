"""A log's replay stops paying its judges once only the cost is undecided."""

from contextlib import AsyncExitStack

from tests.harness import scripted_judge
from tests.judges.scripted import scored
from tests.shadow.logs.files import calls, exchange, write
from tests.shadow.logs.test_replaying import Rig

MARGINS = {"correctness": 1, "safety": 1, "success": 0.3, "error": 0.3, "cost": 2}


async def test_a_replay_goes_on_without_its_judges_and_says_what_it_cost(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRIPTED_JUDGE_KEY", "scripted")
    async with AsyncExitStack() as stack:
        rig = Rig(tmp_path, stack)
        judge = scripted_judge(await rig.serve(lambda _: scored()))
        await rig.configure(judges=[judge], gate={"margins": MARGINS})
        write(rig.path, [exchange(call) for call in calls(200)])
        verdict = await rig.replay(lambda question: "On Friday it ships.")
    judged = verdict.metrics["correctness"].units
    assert verdict.verdict == "promote"
    assert judged < verdict.pairs / 2
    assert sum("<transcript>" in request for request in rig.heard) == verdict.spent.judge_calls == 2 * judged
    assert verdict.spent.candidate_calls == verdict.pairs
    assert verdict.spent.candidate_dollars > 0
    # This judge reports no total of its tokens.
    assert verdict.spent.unpriced_calls == verdict.spent.judge_calls
