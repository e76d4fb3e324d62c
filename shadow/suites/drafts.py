"""Turns stored samples into tasks. What the store holds is redacted already."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shadow.core.metrics import measure
from shadow.storage import comparisons, transcripts
from shadow.storage.transcripts import Transcript
from shadow.suites.duplicates import question
from shadow.suites.grader_inference import assertion_against, telling_grader
from shadow.suites.suite import Origin, Reference, SuiteTask
from stats.store.client import Store
from stats.store.rows import PRODUCTION, SampleRow

_SOUND = 4
_WORST, _BEST = 1.0, 5.0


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


async def draft(store: Store, chosen: Sequence[Chosen]) -> Drafts:
    """One task for each distinct question, in the order given."""
    names = {each.id: each.label for each in await comparisons.stored(store) if each.suite is None}
    found = await store.fetch(SampleRow, "suite_samples", samples=[each.sample for each in chosen])
    rows = {row.id: row for row in found}
    texts = await transcripts.read(store, [(row.captured_at, row.id) for row in found], names)
    names[PRODUCTION] = PRODUCTION
    tasks: dict[str, SuiteTask] = {}
    gone = []
    for each in chosen:
        sides = {side: text for side in names if (text := texts.get((each.sample, side)))}
        if suspects := [side for side in sides if side in each.suspects or not each.suspects]:
            failed = min(suspects, key=lambda side: _quality(sides[side]))
            task = await _task(rows[each.sample], sides, failed, each.why, names[failed])
            tasks.setdefault(question(task), task)
        else:
            gone.append(each.sample)
    return Drafts(list(tasks.values()), gone)


async def _task(
    row: SampleRow, sides: Mapping[str, Transcript], failed: str, why: str, label: str
) -> SuiteTask:
    bad = sides[failed]
    better = (each for each in sides.values() if _quality(each) >= _SOUND and _quality(each) > _quality(bad))
    sound = [each.answer for each in sorted(better, key=_quality, reverse=True)]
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


def _quality(transcript: Transcript) -> float:
    """As `suite_worst.sql` has it. An answer that nobody scored is neither the worst nor sound."""
    metrics = measure(transcript.answer, transcript.scorecard)
    if metrics["error"] or metrics.get("hard_fail") or metrics.get("success") == 0:
        return _WORST
    return metrics.get("score", _BEST if "success" in metrics else (_WORST + _BEST) / 2)
