"""The gate over a file of recorded pairs, which the panel scores first where they are text."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rich.progress import Progress

from judges.rubric import load_rubric
from judges.transcript import Answer, Outcome, Task, Turn
from shadow.config import Config
from shadow.errors import UserError
from shadow.metrics import measure
from shadow.recorded import Recorded, as_pairs, read_pairs
from shadow.redaction.redactor import Redactor
from shadow.tables import read_rows
from stats.gate import decide
from stats.observations import Pairs
from stats.scales import SCALES, is_quality, scale_of
from stats.settings import DEFAULT_MARGINS, GateSettings
from stats.verdict import Circumstances, Verdict

_PAIRS_AT_ONCE = 8


def compare_file(path: Path, config: Config, progress: Progress) -> Verdict:
    """The whole file is checked before any judge is paid."""
    recorded, warnings = read_file(path, config, progress)
    trips: dict[str, int] = {}
    if any(pair.texts for pair in recorded):
        if config.judges or config.graders:
            trips = asyncio.run(_score(recorded, config, progress, warnings))
        elif not any(is_quality(metric) for pair in recorded for metric in pair.candidate):
            raise UserError(f"{path}: its answers need scoring. Add --judge MODEL, or judges to the config.")
    pairs, more = as_pairs(recorded)
    # A file may be sorted by anything. Looks along the way would see one kind of task before the others.
    circumstances = Circumstances(unordered=True, zero_tolerance=trips)
    verdict = decide(pairs, _with_some_quality(config.gate, pairs), circumstances)
    return replace(verdict, warnings=(*verdict.warnings, *warnings, *more))


def read_file(path: Path, config: Config, progress: Progress) -> tuple[list[Recorded], list[str]]:
    try:
        dimensions = load_rubric(config.panel.rubric).names
    except ValueError as error:
        raise UserError(str(error)) from None
    metrics = dict.fromkeys([*config.gate.margins, *dimensions, *SCALES])
    return read_pairs(iter(progress.track(read_rows(path), description="Reading")), metrics)


def _with_some_quality(settings: GateSettings, pairs: Pairs) -> GateSettings:
    """Where the file has no quality metric with a margin, its dimensions take that of correctness."""
    present = [name for name in pairs.production if name in pairs.candidate and is_quality(name)]
    if any(name in settings.margins for name in present):
        return settings
    margins = {name: DEFAULT_MARGINS["correctness"] for name in present if scale_of(name).kind == "score"}
    return settings.model_copy(update={"margins": margins | settings.margins})


async def _score(
    recorded: Sequence[Recorded], config: Config, progress: Progress, warnings: list[str]
) -> dict[str, int]:
    """Fill in what the file does not give, and count the candidate's trips of zero-tolerance graders."""
    from judges.judge import JudgesUnavailable

    panel, redactor = config.build_panel(), Redactor(config.redaction)
    trips = {grader.name: 0 for grader in config.graders if grader.zero_tolerance}
    if any(judge.scripted for judge in config.judges):
        warnings.append("These scores come from scripted judges, not from models.")
    waiting = ((number, pair, pair.texts) for number, pair in enumerate(recorded) if pair.texts)
    bar = progress.add_task("Scoring", total=sum(pair.texts is not None for pair in recorded))

    async def work() -> None:
        for number, pair, (question, *texts) in waiting:
            redaction = redactor.begin()
            task = redaction.task(Task((Turn("user", question),)))
            reference = None
            for text, values in zip(texts, (pair.production, pair.candidate), strict=True):
                outcome = Outcome.ERROR if values.get("error") else Outcome.ANSWERED
                answer = redaction.answer(Answer(text, outcome))
                card = await panel.score(task, answer, key=pair.id or str(number), reference=reference)
                for name, value in measure(answer, card).items():
                    if name in card.scores or name in ("success", "hard_fail", "credit"):
                        values.setdefault(name, value)
                for grade in card.grades:
                    if reference and grade.grader in trips and grade.credit == 0:
                        trips[grade.grader] += 1
                reference = answer
            progress.advance(bar)

    try:
        await asyncio.gather(*(work() for _ in range(_PAIRS_AT_ONCE)))
    except JudgesUnavailable as error:
        raise UserError(f"judges: {str(error).rstrip('.')}. `shadow check` tests each of them.") from None
    return trips
