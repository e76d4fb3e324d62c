"""Turns stored samples into tasks. What the store holds is redacted already."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shadow.core.metrics import BEST, WORST, measure, soundness
from shadow.storage import transcripts
from shadow.storage.comparisons import stored_comparisons
from shadow.storage.samples import disliked_samples, read_samples, worst_regressions
from shadow.storage.transcripts import Transcript
from shadow.suites.duplicates import question
from shadow.suites.grader_inference import assertion_against, telling_grader
from shadow.suites.suite import Origin, Reference, SuiteTask
from stats.store import PRODUCTION, SampleRow, Store

_SOUND = 4


@dataclass(frozen=True, slots=True)
class Chosen:
    """A sample, why it was chosen, and the sides that may have failed. With none, any may have."""

    sample: str
    why: str
    suspects: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Drafts:
    tasks: list[SuiteTask]
    # Samples that are not live traffic's, or whose text has expired or was forgotten.
    gone: list[str]


def task_id_for(sample: str) -> str:
    return f"live-{sample[-12:]}"


async def choose_failures(store: Store, comparison: str | None, thumbs_down: int, worst: int) -> list[Chosen]:
    """Chooses so many samples that users disliked, and so many of the comparison's worst regressions."""
    chosen = []
    if thumbs_down:
        for sample in await disliked_samples(store, thumbs_down):
            chosen.append(Chosen(sample, "a thumbs down", (PRODUCTION,)))
    if comparison and worst:
        for sample in await worst_regressions(store, comparison, worst):
            chosen.append(Chosen(sample, "a regression", (comparison,)))
    return chosen


async def draft(store: Store, chosen: Sequence[Chosen]) -> Drafts:
    """One task for each distinct question, in the order given."""
    names = {each.id: each.label for each in await stored_comparisons(store) if each.suite is None}
    rows = await read_samples(store, [choice.sample for choice in chosen])
    texts = await transcripts.read(store, [(row.captured_at, row.id) for row in rows.values()], names)
    names[PRODUCTION] = PRODUCTION
    tasks: dict[str, SuiteTask] = {}
    gone = []
    for each in chosen:
        sides = {side: text for side in names if (text := texts.get((each.sample, side)))}
        if suspects := [side for side in sides if side in each.suspects or not each.suspects]:
            failed = min(suspects, key=lambda side: _soundness(sides[side]))
            task = await _task(rows[each.sample], sides, failed, each.why, names[failed])
            tasks.setdefault(question(task), task)
        else:
            gone.append(each.sample)
    return Drafts(list(tasks.values()), gone)


async def _task(
    row: SampleRow, sides: Mapping[str, Transcript], failed: str, why: str, label: str
) -> SuiteTask:
    bad = sides[failed]
    better = (
        each for each in sides.values() if _soundness(each) >= _SOUND and _soundness(each) > _soundness(bad)
    )
    sound = [each.answer for each in sorted(better, key=_soundness, reverse=True)]
    grader = await telling_grader(bad.task, bad.answer, sound) or assertion_against(bad)
    return SuiteTask(
        id=task_id_for(row.id),
        tags=("live",),
        input=bad.task.turns,
        tools=bad.task.tools,
        model=bad.task.model,
        route=row.slices.get("route"),
        graders=(grader,),
        reference=Reference(text=sound[0].text, tool_calls=sound[0].tool_calls) if sound else None,
        recorded=sides[PRODUCTION].answer.steps or (sound[0].steps if sound else ()),
        origin=Origin(
            sample=row.id, captured_at=f"{row.captured_at:%Y-%m-%dT%H:%M:%SZ}", chosen_as=why, failed=label
        ),
        slices={name: value for name, value in row.slices.items() if name not in ("route", "model")},
        issues=bad.scorecard.categories,
    )


def _soundness(transcript: Transcript) -> float:
    """An answer that nobody scored is neither the worst nor sound."""
    return soundness(measure(transcript.answer, transcript.scorecard)) or (WORST + BEST) / 2
