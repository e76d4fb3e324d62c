"""Runs the gate on a file of recorded pairs. The panel first scores the pairs that are text."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.progress import Progress

from judges import Answer, Outcome, Panel, Task, Turn, load_rubric
from shadow.candidates.case import Case
from shadow.candidates.recorded import RecordedCandidate
from shadow.config import Config
from shadow.core.errors import UserError
from shadow.core.file_rows import read_blocks
from shadow.evaluation.batch import run_batch
from shadow.evaluation.evaluator import Evaluator
from shadow.evaluation.results import Evaluation
from shadow.formats.redaction.redactor import Redactor
from shadow.gate.batch import circumstances_of, decide_once, only_tested, with_warnings
from shadow.gate.export_context import ExportContext
from shadow.sources.eval_results.pairing import read_results
from shadow.sources.pair_file import ROWS_PER_BLOCK, read_pairs
from shadow.sources.recorded_pairs import Columns, RecordedPairs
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
    gate, context = config.gate, ExportContext()
    results = read_results([path, second] if second else [path], runs)
    if results:
        recorded, warnings = RecordedPairs.of(results.recorded), results.warnings
        gate = gate.model_copy(update={"margins": results.margins | gate.margins})
    else:
        recorded, warnings = read_file(path, config, progress, context)
    for position in context.not_to_judge():
        recorded.texts.pop(position, None)
    has_text = bool(recorded.texts)
    scored: list[PairRow] = []
    dimensions: Sequence[str] = ()
    probes = None
    if has_text and (config.judges or config.graders):
        panel = config.build_panel()
        dimensions = panel.dimensions
        scored, probes = asyncio.run(_score(recorded, panel, Redactor(config.redaction), progress))
    elif has_text and _needs_scoring(recorded):
        raise UserError(f"{path}: its answers need scoring. Add --judge MODEL, or judges to the config.")
    pairs, more_warnings = recorded.as_pairs()
    gate = _with_some_quality(gate, recorded)
    circumstances = circumstances_of(scored, dimensions, config.zero_tolerance)
    # The candidate's answers were in the file, and cost nothing here.
    circumstances = replace(circumstances, probes=probes, spent=spent_on_judges(scored))
    verdict = decide_once(only_tested(context.applied_to(pairs, gate), gate, dimensions), gate, circumstances)
    scripted = has_text and config.has_scripted_judge
    return with_warnings(verdict, [*warnings, *more_warnings], scripted=scripted)


def read_file(
    path: Path, config: Config, progress: Progress, context: ExportContext | None = None
) -> tuple[RecordedPairs, list[str]]:
    """Reads a file's pairs, and returns them with any warnings. It fills `context`. Raises UserError."""
    try:
        dimensions = load_rubric(config.panel.rubric).names
    except ValueError as error:
        raise UserError(str(error)) from None
    metrics = dict.fromkeys([*config.gate.margins, *dimensions, *SCALES])
    blocks = progress.track(read_blocks(path, ROWS_PER_BLOCK), description="Reading")
    return read_pairs(context.collect(blocks) if context else iter(blocks), metrics)


def _needs_scoring(recorded: RecordedPairs) -> bool:
    """Returns whether the candidate gave answers, and the file scores none of them."""
    has_answers = not all(_failed(recorded.candidate, position) for position in range(len(recorded)))
    return has_answers and not any(map(is_quality, recorded.candidate))


def _with_some_quality(settings: GateSettings, recorded: RecordedPairs) -> GateSettings:
    """Gives the file's scores the margin of correctness, if none of its quality metrics has a margin."""
    present = [name for name in recorded.shared_metrics() if name not in MARKERS and is_quality(name)]
    if any(name in settings.margins for name in present):
        return settings
    margins = {name: DEFAULT_MARGINS["correctness"] for name in present if scale_of(name).kind == "score"}
    return settings.model_copy(update={"margins": margins | settings.margins})


async def _score(
    recorded: RecordedPairs, panel: Panel, redactor: Redactor, progress: Progress
) -> tuple[list[PairRow], Probing | None]:
    """Fills in the scores that the file lacks. Returns the scored rows, and what the probes showed."""
    cases, answers = [], {}
    for position, (question, production, candidate) in recorded.texts.items():
        task = Task((Turn("user", question),))
        cases.append(Case(str(position), task, _answer(production, recorded.production, position)))
        answers[str(position)] = _answer(candidate, recorded.candidate, position)
    bar = progress.add_task("Scoring", total=len(cases))
    scored: dict[int, PairRow] = {}

    def keep(evaluation: Evaluation) -> None:
        scored[int(evaluation.labels.id)] = evaluation.pair_row(_CANDIDATE)
        progress.advance(bar)

    evaluator = Evaluator(panel, redactor)
    await run_batch(cases, {_CANDIDATE: RecordedCandidate(answers)}, evaluator, keep)
    for name in (*panel.dimensions, *_FROM_SCORING):
        for position, row in scored.items():
            _fill_in(recorded.production, name, row.production_metrics, position, len(recorded))
            _fill_in(recorded.candidate, name, row.candidate_metrics, position, len(recorded))
    return [scored[position] for position in sorted(scored)], await evaluator.prober.result()


def _failed(side: Columns, position: int) -> bool:
    return "error" in side and bool(side["error"][position] > 0)


def _answer(text: str, side: Columns, position: int) -> Answer:
    return Answer(text, Outcome.ERROR if _failed(side, position) else Outcome.ANSWERED)


def _fill_in(side: Columns, name: str, measured: Mapping[str, float], position: int, count: int) -> None:
    """Gives one of `count` pairs the value that was measured for a metric, unless it has its own."""
    if name in measured:
        if name not in side:
            side[name] = np.full(count, np.nan)
        if np.isnan(side[name][position]):
            side[name][position] = measured[name]
