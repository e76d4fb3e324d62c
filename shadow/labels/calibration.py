"""Brings labels and judges' scores together for a calibration, from a file or from the store."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from judges import JudgesUnavailable, Panel, Weights, length_of, panel_score, scores_on
from judges.calibration import Contest, Gold, Item, Label, resolve
from shadow.core.errors import UserError
from shadow.labels.label_file import LabelFile, LabelledCase
from shadow.storage.labels import LabelledAnswer

_IN_FLIGHT = 64


@dataclass(slots=True)
class Material:
    """The input of a calibration: items that have their scorecards, and cases still to be judged."""

    items: list[Item] = field(default_factory=list)
    contests: list[Contest] = field(default_factory=list)
    unjudged: list[tuple[Gold, LabelledCase]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def stored_item(stored: LabelledAnswer, weights: Weights) -> Item:
    """Turns a stored answer and its labels into an item to calibrate on."""
    card, answer = stored.scorecard, stored.answer
    # The panel's scores expire with the transcript, so they are rebuilt from the judges' own, which do not.
    if not card.scores:
        names: set[str] = set()
        for judgement in card.judgements:
            names.update(judgement.scores)
        scores = {name: panel_score(scores_on(card.judgements, name), name, weights, None) for name in names}
        card = replace(card, scores=scores)
    consensus = resolve(stored.labels)
    return Item(consensus, card, length_of(answer), answer.model) if answer else Item(consensus, card)


def from_file(file: LabelFile) -> tuple[Material, list[Label]]:
    """Returns the cases that the file holds whole, and its labels of answers that are in the store."""
    material, of_stored_answers = Material(), []
    for item, labels in file.labels.items():
        if item not in file.cases:
            of_stored_answers += labels
    for item, case in file.cases.items():
        if item in file.labels:
            material.unjudged.append((resolve(file.labels[item]), case))
    if file.unused_columns:
        material.notes.append(
            f"These columns are not in the rubric: {', '.join(sorted(file.unused_columns))}."
        )
    return material, of_stored_answers


def add_stored(material: Material, answers: Sequence[LabelledAnswer], panel: Panel, *, rejudge: bool) -> None:
    """Adds the store's labelled answers. Raises UserError if that leaves nothing to calibrate on."""
    left_out = []
    for stored in answers:
        if rejudge and stored.task and stored.answer:
            material.unjudged.append((resolve(stored.labels), LabelledCase(stored.task, stored.answer)))
        elif not rejudge and stored.scorecard.judgements:
            material.items.append(stored_item(stored, panel.weights))
        else:
            left_out.append(stored.id)
    if left_out:
        lacking = "text" if rejudge else "judge's scores"
        material.notes.append(
            f"The store has no {lacking} for {len(left_out)} of the labelled ids, such as {left_out[0]!r}."
        )
    if not material.items and not material.unjudged:
        fix = "Label some on the dashboard's Review page, or give a file."
        raise UserError(" ".join(["labels: none are of answers in the store.", *material.notes, fix]))


async def judge(material: Material, panel: Panel, advance: Callable[[], None]) -> None:
    """Turns the unjudged cases into items and contests, in their order, so that fits can be repeated.

    It calls `advance` after each case. Raises UserError if the judges are unavailable.
    """
    slots = asyncio.Semaphore(_IN_FLIGHT)

    async def judge_case(consensus: Gold, case: LabelledCase) -> tuple[Item | None, Contest | None]:
        item = contest = None
        async with slots:
            if consensus.scores or not case.other:
                card = await panel.score(case.task, case.answer)
                item = Item(consensus, card, length_of(case.answer), case.answer.model)
            if case.other:
                preference = await panel.compare(case.task, [case.answer, case.other])
                if preference:
                    contest = Contest(consensus, preference.choices[0])
        advance()
        return item, contest

    try:
        results = await asyncio.gather(
            *(judge_case(consensus, case) for consensus, case in material.unjudged)
        )
    except JudgesUnavailable as error:
        raise UserError(f"judges: {error}") from None
    items = [item for item, _ in results if item]
    material.items += items
    material.contests += [contest for _, contest in results if contest]
    material.notes += _abstentions(items, list(panel.weights.judges))
    material.unjudged = []


def _abstentions(items: Sequence[Item], judges: Sequence[str]) -> list[str]:
    """Returns a note for each judge that left some of the answers unscored."""
    cards = [item.scorecard for item in items if item.scorecard.judgements]
    abstentions_by_judge: dict[str, list[str | None]] = defaultdict(list)
    for card in cards:
        for judgement in card.judgements:
            abstentions_by_judge[judgement.judge].append(judgement.abstention)
    notes = []
    for name in judges:
        abstentions = abstentions_by_judge[name]
        # A judgement whose abstention is None gave scores.
        missing = len(cards) - abstentions.count(None)
        if missing:
            cause = next(filter(None, abstentions), "unavailable.")
            notes.append(f"Judge {name} gave no scores for {missing} of {len(cards)} answers: {cause}")
    return notes
