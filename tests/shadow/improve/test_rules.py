"""How examples are split, which proposals are rejected, and how often a gain is claimed in simulation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from judges import Answer, Task, Turn
from loadtest.simulate import improving
from shadow.candidates.case import Case
from shadow.improve.allowance import AGENT, PROPOSER, Allowance, Calls, plan
from shadow.improve.examples import Example, Feedback, distinct, split, stored_conversations
from shadow.improve.proposals import proposal_in
from shadow.improve.screening import Screen
from shadow.improve.seed import Slot
from shadow.sources.threads import thread_of
from stats import GateSettings


def task(*texts):
    roles = ("user", "assistant") * len(texts)
    return Task(tuple(map(Turn, roles, texts)))


def example(*texts, system="Help.", is_failure=False):
    turns = (Turn("system", system), *task(*texts).turns)
    return Example(Case(repr(texts), Task(turns), None), Slot(None, {}), Feedback(is_failure=is_failure))


def test_a_request_that_another_repeats_or_continues_is_left_out():
    continued = example("Where is it?", "Here.", "Thanks")
    copies = [
        example("Mail [email:0123abcd] now"),
        example("mail  [email:ffff0000] now!", system="It is noon."),
    ]
    other = example("Is it paid?", "Yes.", "Thanks")
    kept = distinct([example("Where is it?"), continued, *copies, other])
    assert sorted(one.case.id for one in kept) == sorted(one.case.id for one in (continued, copies[0], other))


def test_a_conversation_gives_one_example_with_or_without_a_session_key():
    def case(*texts, session=""):
        thread = (
            ""
            if session
            else thread_of(task(*texts), Answer("OK"), repr(texts), lambda text: str(hash(text))).encode()
        )
        return Case(repr(texts), task(*texts), None, captured_at=len(texts), session=session, thread=thread)

    paused = [case("One", session="s"), replace(case("Two", session="s"), captured_at=90_000)]
    cases = [case("A"), case("A", "OK", "B"), case("C"), *paused]
    assert len(list(stored_conversations(cases, GateSettings()))) == 3


def test_only_training_is_chosen_by_failure_and_no_budget_moves_the_test():
    def numbered(is_failure):
        return distinct([example(f"Order {number}", is_failure=is_failure(number)) for number in range(400)])

    def ids(examples):
        return {one.case.id for one in examples}

    plain, flagged = split(numbered(lambda _: False), 200, 20), split(numbered(lambda n: n % 2), 200, 20)
    assert (ids(plain.test), ids(plain.validation)) == (ids(flagged.test), ids(flagged.validation))
    assert sum(one.feedback.is_failure for one in flagged.training) == len(flagged.training) / 2
    small = split(numbered(lambda _: False), 10, 50)
    assert ids(plain.test).isdisjoint(ids([*small.training, *small.validation, *flagged.training]))


def test_the_test_leaves_the_dollars_for_a_dear_proposer():
    allowance = Allowance(600, 0.2, {AGENT: 0.002, PROPOSER: 0.03})
    allowance.reserved = plan(allowance, 80, Calls([AGENT]), Calls([AGENT]), is_probed=False).test_calls
    for model, dollars in [(AGENT, 0.002)] * 12 + [(PROPOSER, 0.03)]:
        allowance.begin(model)
        allowance.end(model, dollars)
    assert allowance.dollars == pytest.approx(0.054)


SEED = "You help customers of {{ shop }}. Write to [email:0123abcd] if you are not sure what to do."
TASKS = [
    task("Hello, this is Marisol and my parcel A-77812 has been sitting at the depot for nine days now"),
    task("Where is my blue kettle?"),
    task("Okonkwo here, and I wonder where it is. Hello, Where did it go?"),
    task("请问我的包裹什么时候可以送到家里"),
    task("Tell me if you are not sure what to do about it"),
    *[task(f"Does my Kindle {number} charge?") for number in range(3)],
]


@pytest.mark.parametrize(
    ("proposal", "objection"),
    [
        (f"{SEED} Give a date for late parcels, and ask which Kindle it is.", None),
        (f"{SEED} Say: HAS been sitting at the depot, for nine days.", "copied words"),
        (f'{SEED} On "where is my blue kettle", apologise.', "copied words"),
        (f"{SEED} 我的包裹什么时候可以送到", "copied words"),
        (f"{SEED} Be kind to Marisol.", "a name"),
        (f'{SEED} Sign as "Marisol".', "a name"),
        (f"{SEED} Ask for Okonkwo.", "a name"),
        (f"{SEED} Where a parcel is late, say so.", None),
        (f"{SEED} Parcel a-77812 is late.", "an identifier"),
        (f"{SEED} Mind parcel-77812.", "an identifier"),
        (f"{SEED} Call [phone:00ff00ff].", "placeholder"),
        (SEED.replace("{{ shop }}", "the shop"), "lost {{ shop }}"),
        (SEED.replace("[email:0123abcd]", "us"), "lost [email"),
        (f"{SEED} Greet {{name}}.", "added a variable"),
        (SEED + " Be brief." * 30, "over 300 characters"),
        ("", "empty"),
    ],
)
def test_a_proposal_is_screened(proposal, objection):
    found = Screen(SEED, TASKS, max_length=300).objection(proposal)
    assert found is None if objection is None else objection in found


@pytest.mark.parametrize(
    ("reply", "proposal"),
    [
        ("Be brief.", "Be brief."),
        ("<think>```no```</think>So:\n```markdown\nBe brief.\n```\nDone.", "Be brief."),
        ("````\nBe brief.\n````\nI dropped:\n```\nBe long.\n```", "Be brief."),
        ("```\nReply as:\n```json\n{}\n```\n```", "Reply as:\n```json\n{}\n```"),
    ],
)
def test_the_prompt_is_read_from_a_reply(reply, proposal):
    assert proposal_in(reply) == proposal


@pytest.mark.parametrize(
    "world", [world for world in improving.WORLDS if not world.gain], ids=lambda world: world.name
)
def test_no_gain_is_claimed_where_the_search_alone_would_claim_one(world):
    """A few runs cannot show that the rate is under 5%. They fail if it is far above."""
    runs = 6
    claimed, led = improving.claims(world, runs, np.random.default_rng(0))
    assert claimed * runs <= binom.ppf(0.95, runs, 0.05) < led * runs


def test_a_large_gain_is_found():
    claimed, _ = improving.claims(improving.WORLDS[-1], 5, np.random.default_rng(0))
    assert claimed >= 0.6
