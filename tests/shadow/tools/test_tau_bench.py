"""Public trajectories through the recorder, the queue, the store and the listener."""

from loadtest.tool_replay import measure, read_trials
from tests.absent import ROOT, need_data


async def test_each_trial_reuses_every_step_of_its_own_recording(tmp_path):
    trials = read_trials(need_data("tau_bench") / "trajectories.jsonl")
    own, other, leaked = await measure(trials, tmp_path)
    assert +own == {"reused": sum(map(len, trials.values()))}
    assert not leaked
    counts = " | ".join(f"{other[name]:,}" for name in ("reused", "rerun", "diverged", "stand_ins"))
    assert f"| {counts} |" in (ROOT / "docs" / "tools.md").read_text()
