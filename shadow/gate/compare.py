"""Runs the gate on a file of recorded pairs. The panel first scores the pairs that are text."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rich.progress import Progress

from judges import Answer, Outcome, Panel, Task, Turn, load_rubric
from shadow.candidates.case import Case
from shadow.candidates.recorded import RecordedCandidate
from shadow.config import Config
from shadow.core.errors import UserError
from shadow.core.file_rows import read_rows
from shadow.evaluation.batch import run_batch
from shadow.evaluation.evaluator import Evaluator
from shadow.evaluation.results import Evaluation
from shadow.formats.redaction.redactor import Redactor
from shadow.gate.batch import batch_verdict, with_warnings
from shadow.sources.eval_results.pairing import read_results
from shadow.sources.pair_file import Recorded, as_rows, read_pairs
from shadow.storage.spend import spent_on_judges
from stats import DEFAULT_MARGINS, MARKERS, SCALES, GateSettings, Probing, Verdict, is_quality, scale_of
from stats.store import PairRow

_CANDIDATE = "candidate"
# Scoring adds these metrics, and the rubric's dimensions, to a file's own numbers.
_FROM_SCORING = ("success", "hard_fail", "credit", "win", "identical", "graded", "judge_calls", "judge_cost")


def compare_file(
    path: Path,
    config: Config,
    progress: Progress,
    second: Path | None = None,
    runs: tuple[int, int] | None = None,
) -> Verdict:
    """Returns the verdict on a file, which is checked whole before any judge is paid. Raises UserError.

    For an evaluation tool's results, `second` holds further runs, and `runs` numbers the two to compare.
    """
    gate = config.gate
    results = read_results([path, second] if second else [path], runs)
    if results:
        recorded, warnings = results.recorded, results.warnings
        gate = gate.model_copy(update={"margins": results.margins | gate.margins})
    else:
        recorded, warnings = read_file(path, config, progress)
    rows, more_warnings = as_rows(recorded)
    has_text = any(pair.texts for pair in recorded)
    dimensions: Sequence[str] = ()
    probes = None
    if has_text and (config.judges or config.graders):
        panel = config.build_panel()
        dimensions = panel.dimensions
        probes = asyncio.run(_score(recorded, rows, panel, Redactor(config.redaction), progress))
    elif has_text and _needs_scoring(recorded):
        raise UserError(f"{path}: its answers need scoring. Add --judge MODEL, or judges to the config.")
    verdict = batch_verdict(
        rows, _with_some_quality(gate, rows), dimensions, config.zero_tolerance, probes=probes
    )
    # The candidate's answers were in the file, and cost nothing here.
    verdict = replace(verdict, spent=spent_on_judges(rows).with_probes(probes))
    scripted = has_text and config.has_scripted_judge
    return with_warnings(verdict, [*warnings, *more_warnings], scripted=scripted)


def read_file(path: Path, config: Config, progress: Progress) -> tuple[list[Recorded], list[str]]:
    """Reads a file's pairs, and returns them with any warnings. Raises UserError."""
    try:
        dimensions = load_rubric(config.panel.rubric).names
    except ValueError as error:
        raise UserError(str(error)) from None
    metrics = dict.fromkeys([*config.gate.margins, *dimensions, *SCALES])
    return read_pairs(iter(progress.track(read_rows(path), description="Reading")), metrics)


def _needs_scoring(recorded: Sequence[Recorded]) -> bool:
    """Returns whether the candidate gave answers, and the file scores none of them."""
    answered = [pair for pair in recorded if not pair.candidate.get("error")]
    return bool(answered) and not any(is_quality(metric) for pair in recorded for metric in pair.candidate)


def _with_some_quality(settings: GateSettings, rows: Sequence[PairRow]) -> GateSettings:
    """Gives the file's scores the margin of correctness, if none of its quality metrics has a margin."""
    shared: set[str] = set()
    for row in rows:
        shared |= row.production_metrics.keys() & row.candidate_metrics.keys()
    present = [name for name in sorted(shared - MARKERS) if is_quality(name)]
    if any(name in settings.margins for name in present):
        return settings
    margins = {name: DEFAULT_MARGINS["correctness"] for name in present if scale_of(name).kind == "score"}
    return settings.model_copy(update={"margins": margins | settings.margins})


async def _score(
    recorded: Sequence[Recorded], rows: list[PairRow], panel: Panel, redactor: Redactor, progress: Progress
) -> Probing | None:
    """Fills into `rows` the scores that the file does not give, and returns what the probes showed."""
    cases, answers = [], {}
    for position, pair in enumerate(recorded):
        if pair.texts:
            question, production, candidate = pair.texts
            cases.append(
                Case(str(position), Task((Turn("user", question),)), _answer(production, pair.production))
            )
            answers[str(position)] = _answer(candidate, pair.candidate)
    bar = progress.add_task("Scoring", total=len(cases))

    def fill_in(evaluation: Evaluation) -> None:
        position = int(evaluation.labels.id)
        rows[position] = _with_scores(rows[position], evaluation.pair_row(_CANDIDATE), panel.dimensions)
        progress.advance(bar)

    evaluator = Evaluator(panel, redactor)
    await run_batch(cases, {_CANDIDATE: RecordedCandidate(answers)}, evaluator, fill_in)
    return await evaluator.prober.result()


def _answer(text: str, numbers: Mapping[str, float]) -> Answer:
    return Answer(text, Outcome.ERROR if numbers.get("error") else Outcome.ANSWERED)


def _with_scores(given: PairRow, scored: PairRow, dimensions: Sequence[str]) -> PairRow:
    def joined(from_file: Mapping[str, float], measured: Mapping[str, float]) -> dict[str, float]:
        scores = {name: measured[name] for name in (*dimensions, *_FROM_SCORING) if name in measured}
        return {**scores, **from_file}

    return replace(
        given,
        production_metrics=joined(given.production_metrics, scored.production_metrics),
        candidate_metrics=joined(given.candidate_metrics, scored.candidate_metrics),
        hard_fails=scored.hard_fails,
        unscored=scored.unscored,
    )
