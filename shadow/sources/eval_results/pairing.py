"""Pairs production's run with the candidate's, case by case."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from shadow.core.errors import UserError
from shadow.core.file_rows import column_name
from shadow.core.metrics import BEST, WORST, success_as_quality
from shadow.sources.eval_results.files import read_runs
from shadow.sources.eval_results.runs import Run, Trial
from shadow.sources.pair_file import MAX_PAIRS
from shadow.sources.recorded_pairs import Recorded
from stats import DEFAULT_MARGINS

# The margin of success, on the scale of a dimension.
_SCORE_MARGIN = DEFAULT_MARGINS["success"] * (BEST - WORST)


@dataclass(frozen=True, slots=True)
class PairedRuns:
    """The pairs, with what to tell the user about them, and a margin for each score beside `success`."""

    recorded: list[Recorded]
    warnings: list[str]
    margins: dict[str, float]


def read_results(paths: Sequence[Path], chosen: tuple[int, int] | None = None) -> PairedRuns | None:
    """Pairs two of the runs in these files, or returns None for one file that is not a tool's results.

    `chosen` numbers production's run and the candidate's, from 1 across the files. Raises UserError.
    """
    runs = []
    for path in paths:
        found = read_runs(path)
        if not found and len(paths) == 1 and chosen is None:
            return None
        if not found:
            raise UserError(
                f"{path}: these are not promptfoo's or Inspect's results. Give a file of pairs alone."
            )
        runs += [replace(run, name=f"{run.name} in {path.name}") for run in found]
    return _paired(*_two_of(runs, chosen))


def _two_of(runs: Sequence[Run], chosen: tuple[int, int] | None) -> tuple[Run, Run]:
    if len(runs) == 1:
        raise UserError(
            f"there is only one run, {runs[0].name}. Give production's file, then the candidate's."
        )
    if chosen is None and len(runs) == 2:
        chosen = 1, 2
    if chosen is None or chosen[0] == chosen[1] or not all(1 <= number <= len(runs) for number in chosen):
        listing = "".join(f"\n  {number}: {run.name}" for number, run in enumerate(runs, 1))
        raise UserError(
            f"there are {len(runs)} runs. Name production's and the candidate's, as in --runs 1 2.{listing}"
        )
    return runs[chosen[0] - 1], runs[chosen[1] - 1]


def _paired(production: Run, candidate: Run) -> PairedRuns:
    warnings = [f"Production is {production.name}. The candidate is {candidate.name}."]
    metric_names = _metric_names(production, candidate, warnings)
    production_trials, candidate_trials = _by_attempt(production), _by_attempt(candidate)
    either = production_trials | candidate_trials
    if len(either) > MAX_PAIRS:
        raise UserError(f"{production.name}: more than {MAX_PAIRS:,} pairs. Compare a random part of them.")
    unpaired = len(production_trials.keys() ^ candidate_trials.keys())
    if unpaired == len(either):
        raise UserError(
            f"{production.name} and {candidate.name} share no case. "
            "Run both on the same tests, with the same ids."
        )
    if unpaired:
        warnings.append(
            f"Results that have no partner in the other run count as missing values: {unpaired:,}."
        )
    recorded = []
    for attempt, trial in either.items():
        ours, theirs = production_trials.get(attempt), candidate_trials.get(attempt)
        texts = (ours.input, ours.output, theirs.output) if ours and theirs else None
        recorded.append(
            Recorded(trial.unit, _metrics(ours, metric_names), _metrics(theirs, metric_names), texts)
        )
    margins = {name: _SCORE_MARGIN for name in metric_names.values() if name != "success"}
    return PairedRuns(recorded, warnings, margins)


def _by_attempt(run: Run) -> dict[tuple[str, int], Trial]:
    attempts = Counter[str]()
    trials = {}
    for trial in run.trials:
        attempts[trial.case] += 1
        trials[trial.case, attempts[trial.case]] = trial
    return trials


def _metric_names(production: Run, candidate: Run, warnings: list[str]) -> dict[str, str]:
    """Names a metric for each score from 0 to 1: `success` for the main one, and otherwise a dimension."""
    is_readable: dict[str, bool] = {}
    for trial in production.trials + candidate.trials:
        for name, value in trial.scores.items():
            is_readable[name] = is_readable.get(name, True) and value is not None and 0 <= value <= 1
    unread = [name for name, readable in is_readable.items() if not readable]
    if unread:
        warnings.append(f"Not read, since they are not grades or numbers from 0 to 1: {', '.join(unread)}.")
    metric_names = {name: f"{column_name(name)}_score" for name, readable in is_readable.items() if readable}
    if metric_names:
        main = production.main_score if production.main_score in metric_names else next(iter(metric_names))
        metric_names[main] = "success"
        warnings.append(f"Success is the score of {main}.")
    return metric_names


def _metrics(trial: Trial | None, metric_names: Mapping[str, str]) -> dict[str, float]:
    if trial is None:
        return {}
    metrics = dict(trial.metrics)
    for name, metric in metric_names.items():
        value = trial.scores.get(name)
        if value is not None:
            metrics[metric] = value if metric == "success" else success_as_quality(value)
    return metrics
