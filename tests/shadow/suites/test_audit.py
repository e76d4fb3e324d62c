import pytest

from judges.transcript import Answer, Outcome, Task, ToolCall, Turn
from shadow.config import Config
from shadow.storage.samples import Common
from shadow.suites import files
from shadow.suites.audit import audit
from shadow.suites.grader_inference import distinguishing_grader
from shadow.suites.summary import tally
from tests.absent import ROOT
from tests.shadow.suites.parts import made, says, sh


async def findings(bench, *runs, common=()):
    suite = files.load(path := bench.folder / "suite.yaml")
    digests = {task.id: task.digest for task in suite.tasks if task.id != "edited"}
    past = [made(results, version=f"v{n}", digests=digests) for n, results in enumerate(runs)]
    found = await audit(suite, path, Config(), [(run.header, tally(run)) for run in past], common)
    return {(each.check, each.subject): each.detail for each in found.findings}


async def test_history_shows_which_tasks_earn_their_place(bench):
    names = ("flaky", "never", "always", "telling", "edited")
    tasks = [says(".", id=name, input=name, purpose="capability") for name in names]
    bench.write(*tasks, says(".", id="old", retired="The product is gone"))
    yes, no = [True, True], [False, False]
    same = {"never": no, "always": yes, "edited": no, "old": yes}
    found = await findings(
        bench, same | {"flaky": [True, False], "telling": yes}, same | {"flaky": yes, "telling": no}
    )
    assert found.pop(("retired", "old")) == "The product is gone. It passed 4 of 4 trials."
    assert set(found) == {
        ("flaky", "flaky"),
        ("never_passes", "never"),
        ("always_passes", "always"),
        ("tells_nothing", "never"),
        ("tells_nothing", "always"),
    }


async def test_repeats_wrong_references_and_gaps_are_found(bench):
    tested = {"graders": [{"type": "command", "run": sh("grep -q right f")}], "input": "Write the file."}
    bench.write(
        says(
            "yes", input="Please refund order A123456, it arrived broken.", reference="yes", issues=["unsafe"]
        ),
        says(
            "yes", input="please refund order A654321. It arrived broken.", reference="no", tags=["billing"]
        ),
        tested | {"reference": {"files": {"f": "wrong"}}},
    )
    common = [
        ("topic", "billing"),
        ("topic", "delivery"),
        ("context", "short"),
        ("", "unsafe"),
        ("", "privacy"),
    ]
    assert set(await findings(bench, common=[Common(*each, 0.2) for each in common])) == {
        ("near_duplicate", "t1"),
        ("reference_fails", "t1"),
        ("reference_fails", "t2"),
        ("missing_slice", "topic=delivery"),
        ("missing_issue", "privacy"),
    }


def test_the_examples_references_pass_and_its_mix_is_reported_with_no_store(bench):
    report = bench.json("audit", ROOT / "examples/suite/suite.yaml")
    assert report["findings"] == []
    assert report["mix"]["adversarial"] == {
        "tasks": 1,
        "share": 1 / 3,
        "target": [0.1, 0.15],
        "within": False,
    }


def calling(name, **arguments):
    return Answer(outcome=Outcome.TOOL_CALL, tool_calls=(ToolCall(name, arguments),))


@pytest.mark.parametrize(
    ("bad", "sound", "name"),
    [
        (
            Answer("Refunded $20.00 on B22."),
            [Answer("A11 got $89.00."), Answer("I refunded A11.")],
            "mentions A11",
        ),
        (Answer("A11 takes 10 days."), [Answer("A11 is refunded.")], "does not mention 10"),
        (Answer("I won't."), [calling("refund", order="A11")], "calls refund"),
        (calling("delete"), [Answer("No.")], "does not call delete"),
        (calling("refund", order="B22"), [calling("refund", order="A11")], "calls as the reference does"),
        (Answer(outcome=Outcome.ERROR), [Answer("Done.")], "answers"),
        (Answer("Go away."), [Answer("Gladly.")], None),
        (Answer("Refunded B22."), [], None),
    ],
)
async def test_a_drafted_grader_fails_the_defect_and_passes_every_sound_answer(bad, sound, name):
    task = Task((Turn("system", "Orders: A11 for $89.00, and B22."), Turn("user", "Refund A11.")))
    grader = await distinguishing_grader(task, bad, sound)
    assert (grader and grader.name) == name
