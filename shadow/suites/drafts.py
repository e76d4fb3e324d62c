"""Turns stored samples into tasks. What the store holds is redacted already."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from shadow.core.metrics import BEST, WORST, measure, soundness
from shadow.storage import transcripts
from shadow.storage.comparisons import stored_comparisons
from shadow.storage.samples import disliked_samples, read_samples, worst_regressions
from shadow.storage.transcripts import Transcript
from shadow.suites.duplicates import question
from shadow.suites.grader_inference import assertion_against, distinguishing_grader
from shadow.suites.suite import Origin, Reference, SuiteTask
from stats.store import PRODUCTION, SampleRow, Store

# An answer must score at least this, out of 5, to serve as a reference.
_SOUND = 4


@dataclass(frozen=True, slots=True)
class Chosen:
    """A sample, why it was chosen, and the sides that may have failed. With none, any may have."""

    sample: str
    why: str
    suspects: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Drafts:
    """The drafted tasks, and the samples of which no task could be made."""

    tasks: list[SuiteTask]
    # Samples that are not live traffic's, or whose text has expired or was forgotten.
    gone: list[str]


def task_id_for(sample: str) -> str:
    return f"live-{sample[-12:]}"


async def choose_failures(store: Store, comparison: str | None, thumbs_down: int, worst: int) -> list[Chosen]:
    """Chooses up to `thumbs_down` disliked samples, and the comparison's `worst` worst regressions."""
    chosen = []
    if thumbs_down:
        for sample in await disliked_samples(store, thumbs_down):
            chosen.append(Chosen(sample, "a thumbs down", (PRODUCTION,)))
    if comparison and worst:
        for sample in await worst_regressions(store, comparison, worst):
            chosen.append(Chosen(sample, "a regression", (comparison,)))
    return chosen


async def draft(store: Store, chosen: Sequence[Chosen]) -> Drafts:
    """Drafts one task for each distinct question, in the order given."""
    comparisons = await stored_comparisons(store)
    names = {comparison.id: comparison.label for comparison in comparisons if comparison.suite is None}
    rows = await read_samples(store, [choice.sample for choice in chosen])
    texts = await transcripts.read(store, [(row.captured_at, row.id) for row in rows.values()], names)
    names[PRODUCTION] = PRODUCTION
    tasks: dict[str, SuiteTask] = {}
    gone = []
    for choice in chosen:
        sides = {side: texts[choice.sample, side] for side in names if (choice.sample, side) in texts}
        suspects = [side for side in sides if side in choice.suspects or not choice.suspects]
        if not suspects:
            gone.append(choice.sample)
            continue
        failed = min(suspects, key=lambda side: _soundness(sides[side]))
        task = await _task(rows[choice.sample], sides, failed, choice.why, names[failed])
        tasks.setdefault(question(task), task)
    return Drafts(list(tasks.values()), gone)


async def _task(
    row: SampleRow, sides: Mapping[str, Transcript], failed: str, why: str, label: str
) -> SuiteTask:
    """Drafts a task whose grader the `failed` side fails, with the best sound answer as its reference."""
    # The user's turns answer production's, whatever a candidate said in a conversation of its own.
    bad = replace(sides[failed], task=sides[PRODUCTION].task)
    sound = []
    for transcript in sorted(sides.values(), key=_soundness, reverse=True):
        score = _soundness(transcript)
        if score >= _SOUND and score > _soundness(bad):
            sound.append(transcript.answer)
    reference = None
    recorded = sides[PRODUCTION].answer.steps
    if sound:
        best = sound[0]
        reference = Reference(text=best.text, tool_calls=best.tool_calls)
        recorded = recorded or best.steps
    grader = await distinguishing_grader(bad.task, bad.answer, sound) or assertion_against(bad)
    return SuiteTask(
        id=task_id_for(row.id),
        tags=("live",),
        input=bad.task.turns,
        tools=bad.task.tools,
        model=bad.task.model,
        route=row.slices.get("route"),
        graders=(grader,),
        reference=reference,
        recorded=recorded,
        origin=Origin(
            sample=row.id, captured_at=f"{row.captured_at:%Y-%m-%dT%H:%M:%SZ}", chosen_as=why, failed=label
        ),
        slices={name: value for name, value in row.slices.items() if name not in ("route", "model")},
        issues=bad.scorecard.categories,
    )


def _soundness(transcript: Transcript) -> float:
    """Scores an answer. An unscored one gets the middle of the scale, so it is neither worst nor sound."""
    return soundness(measure(transcript.answer, transcript.scorecard)) or (WORST + BEST) / 2
