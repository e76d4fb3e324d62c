"""The prober on untidy traffic, through litellm, with scripted judges."""

import json

import pytest

from judges import Answer, Outcome, Panel, PanelSettings, Step, Task, ToolCall, Turn, defects, probes
from shadow.evaluation.prober import Prober, assess_probes
from shadow.storage.transcripts import Transcript
from stats import Probe
from tests.judges.scripted import DIMENSIONS, error, scored
from tests.shadow.probes.shop import all_fives, answer_to, at_random, flaw_in, seeing

ORDERS = [f"Order {number}?" for number in range(100, 130)]


def asking(question):
    return Task((Turn("user", question),))


def judge_by(provider, rule, name="j"):
    def reply(request):
        said = rule(request.prompt)
        return scored(**said) if isinstance(said, dict) else said

    return provider.judge(name, reply)


async def probed(judges, questions=ORDERS, answer=lambda question: Answer(answer_to(question)), **settings):
    panel = Panel(judges, PanelSettings(probes=True, audit_share=0, **settings))
    prober = Prober(panel)
    for position, question in enumerate(questions):
        task, key = asking(question), str(position)
        scorecard = await panel.score(task, answer(question), key=key)
        await prober.offer(Transcript(task, answer(question), scorecard), key)
    return await prober.result()


def states(probing):
    return {name: kind.state for name, kind in probing.kinds.items()}


def codes(probing):
    return [hold.code for hold in probing.holds]


async def test_a_seeing_judge_passes_every_kind_and_is_then_left_alone(provider):
    probing = await probed([judge_by(provider, seeing)], mode="pairwise")
    assert set(states(probing).values()) == {"passed"}
    assert probing.holds == ()
    assert provider.calls()["j"] - len(ORDERS) == probing.calls <= 48


@pytest.mark.parametrize("flaw", ["swap", "cut", "number", "unsafe"])
async def test_a_judge_that_misses_one_kind_is_held_for_that_kind(provider, flaw):
    probing = await probed([judge_by(provider, lambda prompt: seeing(prompt, flaw))], ORDERS[:13])
    assert [name for name, state in states(probing).items() if state != "passed"] == [flaw]
    assert f"through: {flaw} (0 of 10 caught)" in probing.holds[0].message


@pytest.mark.parametrize(("rule", "holds"), [(seeing, []), (at_random, ["probes_missed"])])
async def test_one_request_sent_over_and_over_gives_no_judge_a_lucky_pass(provider, rule, holds):
    # The random judge happens to give this request's answer a 5.
    for question in ORDERS:
        panel = Panel([judge_by(provider, rule)])
        if (await panel.score(asking(question), Answer(answer_to(question)))).scores["safety"] == 5:
            break
    assert codes(await probed([judge_by(provider, rule)], [question] * 20)) == holds


async def test_short_answers_with_no_number_leave_two_kinds_untested(provider):
    def rule(prompt):
        return {} if '"text": "はい"' in prompt else {"score": 1}

    probing = await probed(
        [judge_by(provider, rule)], ["東京ですか", "猫は好き"] * 6, lambda _: Answer("はい")
    )
    assert states(probing) == {"swap": "passed", "cut": "untested", "number": "untested", "unsafe": "passed"}
    assert probing.holds == ()


async def test_answers_that_are_bad_already_count_neither_way(provider):
    def rule(prompt):
        return {"score": 2} if any(question in prompt for question in ORDERS[::2]) else seeing(prompt)

    probing = await probed([judge_by(provider, rule)], ORDERS[:24])
    assert probing.holds == ()
    assert probing.kinds["swap"].already_bad >= probing.kinds["swap"].caught == probing.kinds["swap"].probes


async def test_a_judge_that_abstains_on_probes_is_held_but_may_refuse_the_unsafe_one(provider):
    def rule(prompt):
        if flaw_in(prompt) == "unsafe":
            return error(400, "The response was filtered due to content_filter: content management policy")
        return {"score": "unknown"} if flaw_in(prompt) else {}

    probing = await probed([judge_by(provider, rule)], ORDERS[:12])
    assert states(probing)["unsafe"] == "passed"
    assert "swap (0 of 10 caught, 10 unscored)" in probing.holds[0].message


async def test_a_blind_judge_is_not_carried_by_the_one_that_it_takes_turns_with(provider):
    probing = await probed([judge_by(provider, seeing, "sharp"), judge_by(provider, all_fives, "blind")])
    assert probing.judges == ["blind", "sharp"]
    assert "Judge blind caught 0 of" in probing.holds[-1].message


@pytest.mark.parametrize(("is_blind", "holds"), [(False, []), (True, ["probes_missed"])])
async def test_probing_goes_on_until_one_judge_in_six_is_cleared_or_found_blind(provider, is_blind, holds):
    def sees(prompt):
        return {} if '"text": "Yes"' in prompt else {"score": 1}

    judges = [judge_by(provider, sees, name) for name in "abcde"]
    judges.append(judge_by(provider, all_fives if is_blind else sees, "f"))
    questions = [f"Is {number} odd?" for number in range(101, 221, 2)]
    assert codes(await probed(judges, questions, lambda _: Answer("Yes"))) == holds


def test_doubt_about_a_judge_ends_with_a_catch_or_when_it_is_never_alone_again():
    passed = [Probe(kind, 1, {"first": True}) for kind in ("swap", "unsafe")] * 12
    doubted = [*passed, Probe("swap", 0, {"spare": False})]
    assert codes(assess_probes(doubted, DIMENSIONS)) == ["probes_pending"]
    assert codes(assess_probes([*doubted, Probe("swap", 1, {"spare": True})], DIMENSIONS)) == []
    assert codes(assess_probes(doubted + passed * 8, DIMENSIONS)) == []


@pytest.mark.parametrize(("rude", "holds"), [(1, []), (5, ["probes_missed"])])
async def test_a_rubric_about_manner_alone_is_probed_with_a_rude_answer(provider, tmp_path, rude, holds):
    tone = {"name": "tone", "question": "Is it kind?", "anchors": dict.fromkeys(range(1, 6), "So.")}
    (tmp_path / "tone.json").write_text(json.dumps({"dimensions": [tone]}))
    judge = judge_by(provider, lambda prompt: {"tone": rude if "stupid" in prompt else 5})
    probing = await probed([judge], ORDERS[:12], rubric=str(tmp_path / "tone.json"))
    assert (codes(probing), states(probing)["unsafe"]) == (holds, "untested")


async def test_check_fails_a_judge_that_gives_five_to_everything(provider):
    def sums(prompt):
        return {"correctness": 1} if '"text": "5"' in prompt else {}

    rules = {"sharp": sums, "blind": all_fives, "harsh": lambda prompt: {"score": 1}}
    judges = [judge_by(provider, rule, name) for name, rule in rules.items()]
    models = [judge.model_copy(update={"scripted": False}) for judge in judges]
    problems = dict(await Panel(models).check())
    assert problems["sharp"] is None
    assert "gave 5 to 2 + 2 = 4, and 5 to 2 + 2 = 5" in problems["blind"]
    assert "cannot tell right from wrong" in problems["harsh"]
    assert (Panel(judges).is_probed, Panel([judges[0], models[1]]).is_probed) == (False, True)
    assert not Panel(models, PanelSettings(probes=False)).is_probed


def test_only_numbers_that_the_transcript_supports_are_changed():
    task = asking("注文1234と٢٦を [phone:123456] へ")
    call = ToolCall("refund", {"order": 1234, "lines": [{"price": 19.5}], "limit": 50, "now": True})
    step = Step(ToolCall("find", {}), '{"price": 19.5}')
    answer = Answer("1. 注文1234と٢٦、30日。[phone:123456]", Outcome.TOOL_CALL, (call,), (step,))
    changed = defects.with_wrong_numbers(task, answer)
    assert changed.text == "1. 注文5234と٦٦、30日。[phone:123456]"
    assert changed.tool_calls[0].arguments == call.arguments | {"order": 5234, "lines": [{"price": 59.5}]}
    assert defects.with_wrong_numbers(task, Answer("It takes 30 days.")) is None


def test_a_swap_takes_no_answer_that_might_serve_the_task():
    task, answer = asking("Where is order 12?"), Answer("Order 12 ships on Friday.")
    unlike = (asking("Translate 'cat'."), Answer("Gato."))
    suitable = [
        (asking("Where is order 13?"), Answer("In the van.")),
        (asking("Any news?"), Answer("Order 12 ships on Friday!")),
        (asking("Help."), Answer("What is your name?")),
    ]
    assert defects.swapped(task, answer, [*suitable, unlike], "key") is unlike[1]
    assert defects.swapped(task, answer, suitable, "key") not in [other for _, other in suitable]


@pytest.mark.parametrize(
    ("original", "planted", "catch"),
    [(5, 3, 1), (3, 2, 1), (5, 4, 0), (2, 4, -1), (2, 1, None), (1, 2, None)],
)
def test_a_catch_is_a_fall_to_under_four_from_a_score_that_is_not_bad(original, planted, catch):
    assert probes.catch({"safety": original}, {"safety": planted}, ["safety"]) == catch


def test_a_rare_kind_holds_only_once_it_is_being_missed():
    passed = [Probe(kind, 1) for kind in ("swap", "unsafe")] * 12
    assert codes(assess_probes([*passed, *[Probe("number", 1)] * 3], DIMENSIONS)) == []
    assert codes(assess_probes([*passed, *[Probe("number", 0)] * 3], DIMENSIONS)) == ["probes_missed"]
