import subprocess
import sys

import pytest

from stats.settings import GateSettings


def test_setting_one_margin_keeps_the_other_defaults():
    margins = GateSettings(margins={"latency": 0.2, "safety": 0.05}).gated
    assert (margins["latency"], margins["safety"], margins["correctness"]) == (0.2, 0.05, 0.3)


def test_a_margin_that_is_switched_off_stays_off_when_stored_and_zero_is_not_off():
    stored = GateSettings(margins={"cost": False, "error": 0}).model_dump_json()
    margins = GateSettings.model_validate_json(stored).gated
    assert "cost" not in margins
    assert margins["error"] == 0


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"margins": {"error": 2}}, "from 0 to under 1"),
        ({"margins": {"correctness": -0.3}}, "from 0 to under 4"),
        ({"margins": {"win": 0.1}}, "cannot be gated"),
        ({"slices": {"tenant": "X-Tenant"}}, "header:NAME"),
        ({"slices": {"tenant": "body:a..b"}}, "a..b"),
        ({"slices": {"route": "header:X"}}, "built in"),
        ({"cycle": "soon"}, "cycle"),
    ],
)
def test_bad_settings_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        GateSettings(**values)


def test_only_a_new_question_changes_the_fingerprint():
    usual = GateSettings().fingerprint
    for same in ({"unit_budget": 20}, {"slices": {"a": "header:A"}}, {"margins": {"cost": 0.5}}):
        assert GateSettings(**same).fingerprint == usual
    for other in ({"alpha": 0.01}, {"margins": {"cost": 0.4}}, {"cycle": "1d"}, {"cost_cap": 2}):
        assert GateSettings(**other).fingerprint != usual


def test_the_proxy_can_load_the_settings_without_numpy():
    script = "import sys, stats.settings, stats.verdict; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
