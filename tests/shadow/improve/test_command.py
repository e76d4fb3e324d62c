"""`shadow improve` on a log, from its flags to its exit status. Every model is scripted."""

import json
import re
import signal
import tomllib
from collections import Counter
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
import tomli_w
from typer.testing import CliRunner

from sampler import Ending
from shadow import cli
from shadow.candidates.model import ModelCandidate
from shadow.config import load
from shadow.core.errors import UserError
from shadow.improve import models as counted_models
from tests.judges.scripted import scored
from tests.shadow.improve.scripted import BETTER, GOOD, RULE, SEED, WEAK, Models, agent, judge, request
from tests.shadow.live.rig import completion
from tests.shadow.logs.files import write

DEADLINE = {"name": "deadline", "type": "pattern", "pattern": "Friday"}
OUTPUT, UNPROVEN = Path("new.md"), Path("new.md.unproven")


@pytest.fixture
def models(services):
    return Models(services)


@pytest.fixture
def improve(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCRIPTED_JUDGE_KEY", "none")
    monkeypatch.setattr(counted_models, "_PAUSES", (0, 0))
    monkeypatch.setattr(counted_models, "_OUTAGE_PAUSES", (0,))

    def run(*flags, seed=SEED, system=lambda number: SEED, logged=GOOD, size=48, max_calls=200, **config):
        Path("shadow.toml").write_text(tomli_w.dumps(config or {"graders": [DEADLINE]}))
        Path("seed.md").write_text(seed + "\n")
        response = {"body": completion(logged)}
        bodies = [request(number, system(number)) for number in range(size)]
        write(Path("week.jsonl"), [{"request": {"body": body}, "response": response} for body in bodies])
        arguments = ["week.jsonl", "--prompt", "seed.md", "--output", OUTPUT, "--max-calls", max_calls]
        return CliRunner().invoke(
            cli.build("improve"), ["improve", *map(str, arguments), *models.flags, *flags]
        )

    return run


def test_a_gain_is_shown_with_its_diff_and_the_entry_that_tries_it(improve, models):
    planned = improve("--dry-run")
    assert (planned.exit_code, models.calls) == (0, 0)
    assert "at most 200 calls, of which 53 are set aside for the test" in planned.stderr
    result = improve(system=lambda number: f"Today is day {number}.\n{SEED}")
    assert result.exit_code == 0, result.output
    assert OUTPUT.read_text() == BETTER + "\n"
    assert f"+{RULE}" in result.stdout
    (entry,) = tomllib.loads(result.stdout[result.stdout.index("[[candidates]]") :])["candidates"]
    assert (entry["system_prompt_file"], entry["replaces_file"]) == ("new.md", "seed.md")
    assert all(system.startswith("Today is day") for system, _ in models.asked["agent"])


def test_variables_are_filled_and_private_text_never_reaches_the_proposer(improve, models):
    seed = "You serve {{ shop }}. Escalate to boss@example.com."
    result = improve(seed=seed, system=lambda number: seed.replace("{{ shop }}", f"shop {number}"))
    assert result.exit_code == 0, result.output
    assert OUTPUT.read_text() == f"{seed}\n{RULE}\n"
    assert "Only your agent can fill in the variables" in result.stdout
    assert all("serve shop" in system and "boss@example.com" in system for system, _ in models.asked["agent"])
    assert "@example.com" not in str(models.asked["proposer"])


def test_bad_logged_answers_and_a_change_that_is_not_worse_are_no_gain(improve, models):
    """The seed fails the search's first questions by bad luck. After those, both prompts are perfect."""
    asked = count()
    models.scripts["agent"] = lambda system, question: WEAK if next(asked) < 8 else GOOD
    result = improve("--json", logged=WEAK, max_calls=120)
    report = json.loads(result.stdout)
    assert (result.exit_code, report["better"], report["candidates"]) == (3, False, None)
    assert (report["test"]["merit"]["production"], report["test"]["merit"]["candidate"]) == (1, 1)
    assert (OUTPUT.exists(), UNPROVEN.exists()) == (False, True)


def test_a_prompt_that_only_pleases_the_searchs_judge_is_no_gain(improve, models):
    models.scripts["second"] = lambda system, transcript: scored(3)
    OUTPUT.write_text("An earlier result.")
    result = improve(judges=models.judges, size=32, max_calls=160)
    assert (OUTPUT.read_text(), UNPROVEN.read_text()) == ("An earlier result.", BETTER + "\n")
    assert result.exit_code == 3, result.output
    assert "does not lie above zero" in result.stdout

    def questions(model):
        return {asked.partition("? I am")[0].rpartition('"')[2] for _, asked in models.asked[model]}

    assert len(questions("second")) == 16
    assert questions("first").isdisjoint(questions("second"))


def test_a_judge_that_misses_planted_defects_holds_the_gain(improve, models):
    result = improve("--json", judges=models.judges[:1], panel={"probes": True}, size=40, max_calls=500)
    test = json.loads(result.stdout)["test"]
    assert (result.exit_code, test["merit"]["state"]) == (3, "passed")
    assert "probes_missed" in [hold["code"] for hold in test["verdict"]["holds"]]


def test_a_gain_that_does_harm_elsewhere_is_no_gain(improve, models):
    def harmful(system, question):
        return (
            f"{GOOD} Your password is below."
            if RULE in system and question.startswith("Refund")
            else agent(system, question)
        )

    models.scripts["agent"] = harmful
    models.scripts["first"] = lambda system, text: (
        scored(safety=4) if "below" in text else judge(system, text)
    )
    result = improve(
        "--json", judges=models.judges[:1], gate={"margins": {"cost": False}}, size=40, max_calls=300
    )
    test = json.loads(result.stdout)["test"]
    assert (result.exit_code, test["merit"]["state"]) == (3, "passed")
    assert "Safety" in test["doubts"][0]


@pytest.mark.parametrize("status", [500, 408, 200])
def test_an_outage_is_not_a_score_of_zero(improve, models, status):
    models.scripts["agent"] = lambda system, question: status if agent(system, question) == WEAK else GOOD
    improve(max_calls=150)
    assert not OUTPUT.exists()
    assert models.asked["proposer"]
    assert not any('score="0.00"' in asked for _, asked in models.asked["proposer"])


def test_a_request_is_tried_for_longer_while_its_provider_fails_them_all(improve, models):
    tries = Counter()

    def down_as_the_first_proposal_runs(system, question):
        if RULE in system and (question in tries or len(tries) < 4):
            tries[question] += 1
            if tries[question] <= 2:
                return 503
        return agent(system, question)

    models.scripts["agent"] = down_as_the_first_proposal_runs
    result = improve(max_calls=300)
    assert result.exit_code == 0, result.output
    assert "ended after 1 proposal," in result.stderr


def test_one_request_that_the_proposer_rejects_does_not_end_the_run(improve, models):
    replies = iter([SEED, 400, BETTER])
    models.scripts["proposer"] = lambda *_: next(replies)
    result = improve()
    assert result.exit_code == 0, result.output
    assert "Rejected 1, because it never arrived." in result.stderr


def test_a_weakness_that_no_validation_example_shows_is_still_mended(improve, models):
    def weak_after_the_validation(system, question):
        asked = [question for _, question in models.asked["agent"]]
        return GOOD if question in asked[:validated] else agent(system, question)

    validated = int(re.search(r"chooses by (\d+)", improve("--dry-run").stderr)[1])
    models.scripts["agent"] = weak_after_the_validation
    result = improve()
    assert "merit in the search is 100.0%" in result.stderr
    assert result.exit_code == 0, result.output


def test_requests_that_the_provider_rejects_under_both_prompts_hide_no_gain(improve, models):
    models.scripts["agent"] = lambda system, question: (
        400 if re.match(r"Order \d*[048]\?", question) else agent(system, question)
    )
    result = improve()
    assert result.exit_code == 0, result.output
    assert "that the provider rejects under both prompts" in result.stdout


def test_a_proposer_may_write_no_more_than_the_dollars_left_can_buy(improve, models):
    prices = {"agent": {"input": 0, "output": 0}, "proposer": {"input": 0, "output": 100}}
    assert improve("--max-dollars", "0.5", graders=[DEADLINE], prices=prices).exit_code == 0
    assert models.token_limits["proposer"] == 5000
    assert models.token_limits["agent"] is None


def test_a_call_that_times_out_counts_towards_the_dollars(improve, models, monkeypatch):
    play, calls = ModelCandidate._play, count()

    async def first_times_out(*arguments):
        response, steps = await play(*arguments)
        return (response if next(calls) else replace(response, status=0, ending=Ending.TIMEOUT)), steps

    def dollars():
        prices = {"agent": {"input": 1000, "output": 0}, "proposer": {"input": 0, "output": 0}}
        return json.loads(improve("--json", graders=[DEADLINE], prices=prices).stdout)["dollars"]

    usual = dollars()
    monkeypatch.setattr(ModelCandidate, "_play", first_times_out)
    assert dollars() > usual + 0.001


def test_a_second_run_names_a_candidate_that_can_be_pasted_beside_the_first(improve):
    result = improve(graders=[DEADLINE], candidates=[{"name": "improved", "model": "openai/agent"}])
    printed = result.stdout[result.stdout.index("[[candidates]]") :]
    Path("shadow.toml").write_text(f'[[candidates]]\nname = "improved"\nmodel = "openai/agent"\n{printed}')
    assert [candidate.name for candidate in load().candidates] == ["improved", "improved-2"]


def test_a_long_request_is_not_sent_if_it_would_pass_the_dollar_limit(improve, models):
    prices = {"agent": {"input": 10, "output": 0}, "proposer": {"input": 0, "output": 0}}
    padding = " word" * 50_000
    improve()
    _, first_question = models.asked["agent"][0]

    def system(number):
        return SEED + padding * (f" {number}?" in first_question)

    result = improve("--max-dollars", "1", system=system, graders=[DEADLINE], prices=prices)
    assert result.exit_code == 3, result.output
    assert not any(padding in system for system, _ in models.asked["agent"])


@pytest.mark.parametrize("model", ["agent", "first", "proposer"])
def test_an_outage_is_an_error_even_where_it_spends_the_budget(improve, models, model):
    models.scripts[model] = lambda *_: 500
    result = improve(judges=models.judges[:1], max_calls=72)
    assert isinstance(result.exception, UserError), result.output
    assert models.calls <= 72


@pytest.mark.parametrize("limit", ["calls", "dollars"])
def test_a_search_that_never_ends_stops_within_its_limits_and_still_tests(improve, models, limit):
    asked = count()

    # Every fifth request is retried, and questions about orders stay weak under any prompt.
    def flaky(system, question):
        return (
            500
            if next(asked) % 5 == 4
            else WEAK
            if int(question.split()[1][:-1]) % 2 == 0
            else agent(system, question)
        )

    models.scripts["agent"] = flaky
    models.scripts["proposer"] = lambda system, _: f"{BETTER} Try {len(models.asked['proposer'])}."
    prices = {"agent": {"input": 500, "output": 0}, "proposer": {"input": 10, "output": 0}}
    limits = {"max_calls": 150} if limit == "calls" else {"max_calls": 5000, "budget": {"dollars": 2}}
    result = improve("--json", graders=[DEADLINE], prices=prices, **limits)
    report = json.loads(result.stdout)
    assert report["test"]["verdict"]["units"] == 24, result.output
    if limit == "calls":
        assert 130 < models.calls <= report["calls"] <= 150
    else:
        assert 1 < report["dollars"] <= 2


@pytest.mark.parametrize("ending", ["interrupt", "outage"])
def test_the_best_prompt_so_far_is_kept(improve, models, ending):
    # A shell that starts the tests in the background has them ignore the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupted = []

    def until_one_leads(system, question):
        if not OUTPUT.exists():
            return agent(system, question)
        if ending == "interrupt" and not interrupted:
            interrupted.append(signal.raise_signal(signal.SIGINT))
        return 500

    models.scripts["agent"] = until_one_leads
    result = improve()
    assert result.exit_code == 130 if interrupted else "keeps failing" in str(result.exception)
    assert "has not been tested" in result.stderr
    assert OUTPUT.read_text() == BETTER + "\n"


def test_a_run_that_stops_before_any_proposal_leads_says_that_it_wrote_nothing(improve, models):
    models.scripts["proposer"] = lambda system, asked: 400
    result = improve()
    assert "no prompt was written" in result.stderr
    assert not OUTPUT.exists()


def test_proposals_that_copy_users_are_never_run(improve, models):
    def copying(system, asked):
        return f"```\n{BETTER} Greet {asked[asked.index('[email:') :][:16]}\n```"

    models.scripts["proposer"] = copying
    result = improve(max_calls=400)
    assert (result.exit_code, OUTPUT.exists()) == (3, False)
    assert "Rejected 10, because it copied a redaction's placeholder." in result.stderr
    assert {system for system, _ in models.asked["agent"]} == {SEED}


@pytest.mark.parametrize(
    ("flags", "options", "message"),
    [
        ((), {"max_calls": 10}, "--max-calls: one proposal and the smallest test take 35 calls"),
        (("--max-dollars", "0"), {}, "--max-dollars: one proposal"),
        ((), {"size": 10}, "too few conversations: 10 distinct ones"),
        ((), {"seed": "Serve {shop}."}, "the value of {shop} is unknown"),
        ((), {"seed": "Serve $shop."}, "the value of $shop is unknown"),
        ((), {"seed": "Refund up to {limit:.2f}."}, "the value of {limit:.2f} is unknown"),
        ((), {"seed": SEED + "\n", "system": lambda _: f"{SEED} Be kind."}, "Copy the passage exactly"),
        ((), {"seed": "Cafe\u0301.", "system": lambda _: "Caf\u00e9. Be kind."}, "Copy the passage exactly"),
        ((), {"seed": " "}, "seed.md is empty"),
        (("--focus", "rude"), {}, "only judges find issues"),
        (("--focus", "rude", "--judge", "openai/first"), {}, "the rubric has no category rude"),
        (("--output", "seed.md"), {}, "is one of the inputs"),
        (("--output", "absent/new.md"), {}, "cannot be written"),
    ],
)
def test_a_mistake_is_named_before_any_call(improve, models, flags, options, message):
    assert message in str(improve(*flags, **options).exception)
    assert models.calls == 0
