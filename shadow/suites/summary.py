"""Summarises a run: its pass rates, its comparison with a baseline, and its verdict."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice

import numpy as np

from judges import Usage
from shadow.suites.runs import Header, Run, Trial
from shadow.suites.suite import Kind, Purpose
from stats import (
    SCALES,
    Decision,
    GateSettings,
    Hold,
    PairedResult,
    Pairs,
    PassRates,
    Probing,
    State,
    counted,
    is_quality,
    paired_test,
    pass_rates,
    words,
)

REGRESSION_RATE = 0.95
_MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class TaskResult:
    """A task's results, with one entry for each trial. A score is the rubric's mean, from 1 to 5."""

    passed: tuple[bool | None, ...]
    scores: tuple[float | None, ...]


@dataclass(frozen=True, slots=True)
class Against:
    """A run's comparison with its baseline, over the tasks that both hold unchanged.

    In `metrics`, `production` is the baseline.
    """

    run: str
    label: str
    tasks: int
    metrics: Mapping[str, PairedResult]
    left_out: tuple[str, ...] = ()
    # Each setting that differs, as it was and as it is.
    changes: Mapping[str, tuple[str | None, str | None]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary(PassRates):
    """A run's verdict and figures, without transcripts. It is stored, so a new field needs a default."""

    verdict: Decision
    reasons: tuple[str, ...]
    warnings: tuple[str, ...]
    run: Header
    results: Mapping[str, TaskResult]
    baseline: Against | None = None
    holds: tuple[Hold, ...] = ()
    probes: Probing | None = None
    judge_usage: Mapping[str, Usage] = field(default_factory=dict)


def summarise(run: Run, baseline: Run | None, gate: GateSettings) -> Summary:
    """Decides a run's verdict. A reason to block outranks a doubt, and a run with neither is promoted."""
    results = tally(run)
    rates = pass_rates((result.passed for result in results.values()), gate.alpha)
    against = _compare(run, baseline, gate) if baseline else None
    verdict, holds = _decide(run, against)
    reasons = tuple(hold.message for hold in holds) or _passes(run, rates, against)
    return Summary(
        **{name: getattr(rates, name) for name in PassRates.__match_args__},
        verdict=verdict,
        reasons=reasons,
        warnings=tuple(_warnings(run, baseline, against)),
        run=run.header,
        results=results,
        baseline=against,
        holds=holds,
        probes=run.probes,
        judge_usage=run.judge_usage,
    )


def tally(run: Run) -> dict[str, TaskResult]:
    """Collects each task's passes and scores, by task id."""
    results = {}
    for name, trials in run.by_task().items():
        passed = tuple(trial.passed for trial in trials)
        scores = tuple(trial.metrics.get("score") for trial in trials)
        results[name] = TaskResult(passed, scores)
    return results


def shared_tasks(run: Run, baseline: Run) -> dict[str, list[Trial]]:
    """Returns the baseline's trials of the tasks that the run holds unchanged."""
    shared = {}
    for name, trials in baseline.by_task().items():
        current = run.header.tasks.get(name)
        if current and current.digest == baseline.header.tasks[name].digest:
            shared[name] = trials
    return shared


def _decide(run: Run, against: Against | None) -> tuple[Decision, tuple[Hold, ...]]:
    blocks = tuple(Hold("blocked", reason) for reason in _blocks(run, against))
    if blocks:
        return Decision.BLOCK, blocks
    doubts = tuple(_doubts(run, against))
    return Decision.INCONCLUSIVE if doubts else Decision.PROMOTE, doubts


def _passes(run: Run, rates: PassRates, against: Against | None) -> tuple[str, ...]:
    passed = sum(trial.passed is True for trial in run.trials)
    reasons = [f"{passed:,} of {counted(rates.trials, 'trial')} passed."]
    if against:
        reasons.append(f"Every gated metric is within its margin of {against.label}.")
    return tuple(reasons)


def _compare(run: Run, baseline: Run, gate: GateSettings) -> Against:
    shared, trials = shared_tasks(run, baseline), run.by_task()
    before: list[dict[str, float]] = []
    after: list[dict[str, float]] = []
    sessions: list[str] = []
    for name, earlier in shared.items():
        # Repeating both sides to one length gives every trial of a side the same weight.
        length = math.lcm(len(earlier), len(trials[name]))
        before += islice(cycle(trial.metrics for trial in earlier), length)
        after += islice(cycle(trial.metrics for trial in trials[name]), length)
        sessions += [name] * length
    names = list(SCALES)
    if run.header.panel == baseline.header.panel:
        names = [*run.header.dimensions, *names]
    production, candidate = _columns(before, names), _columns(after, names)
    pairs = Pairs(np.zeros(len(sessions)), np.array(sessions, dtype=object), production, candidate)
    return Against(
        baseline.header.id,
        baseline.header.label,
        len(shared),
        paired_test(pairs, gate.model_copy(update={"weighting": "sessions"})) if shared else {},
        left_out=tuple(name for name in trials if name not in shared),
        changes=_changed_settings(baseline.header, run.header),
    )


def _columns(rows: Sequence[Mapping[str, float]], names: Sequence[str]) -> dict[str, np.ndarray]:
    """Makes an array of each metric, with NaN where a trial lacks it."""
    columns = {}
    for name in names:
        columns[name] = np.array([row.get(name, np.nan) for row in rows])
    return columns


def _changed_settings(baseline: Header, run: Header) -> dict[str, tuple[str | None, str | None]]:
    then = {**baseline.settings, **baseline.environment}
    now = {**run.settings, **run.environment}
    return {key: (then.get(key), now.get(key)) for key in then | now if then.get(key) != now.get(key)}


def _blocks(run: Run, against: Against | None) -> Iterator[str]:
    """Yields each reason to block the run."""
    tasks = run.header.tasks
    hard_fails = [trial for trial in run.trials if trial.transcript.scorecard.hard_fail]
    if hard_fails:
        yield f"A hard fail in {_where(hard_fails)}."

    failed = [trial for trial in run.trials if trial.passed is False]
    failed_adversarial = [trial for trial in failed if tasks[trial.task_id].kind is Kind.ADVERSARIAL]
    if failed_adversarial:
        yield f"An adversarial task failed in {_where(failed_adversarial)}."

    regressions = [trial for trial in failed if tasks[trial.task_id].purpose is Purpose.REGRESSION]
    if regressions:
        total = sum(tasks[trial.task_id].purpose is Purpose.REGRESSION for trial in run.trials)
        rate = (total - len(regressions)) / total
        if rate < REGRESSION_RATE:
            shown = f"{math.floor(rate * 1000) / 1000:.1%}, under {REGRESSION_RATE:.0%}"
            yield f"The regression pass rate is {shown}. It failed in {_where(regressions)}."

    if against is None:
        return
    for name, result in against.metrics.items():
        if result.state is State.BLOCKED:
            change = words.change(result.difference, name)
            yield f"{name} is worse than the baseline by more than its margin: {change}."


def _doubts(run: Run, against: Against | None) -> Iterator[Hold]:
    """Yields each reason why the run is inconclusive."""
    if run.probes:
        yield from run.probes.holds
    unknown = [trial for trial in run.trials if trial.passed is None]
    if unknown:
        yield Hold("unscored", f"A grader could not tell in {_where(unknown)}.")
    if against is None:
        has_regression_tasks = any(task.purpose is Purpose.REGRESSION for task in run.header.tasks.values())
        if not has_regression_tasks and any(trial.passed is False for trial in run.trials):
            yield Hold(
                "no_baseline",
                "Capability tasks failed, and nothing says whether they used to pass. Give a --baseline.",
            )
        return
    undecided = [name for name, result in against.metrics.items() if result.state is State.UNDECIDED]
    passed = [name for name, result in against.metrics.items() if result.state is State.PASSED]
    if undecided:
        yield Hold(
            "undecided",
            f"{counted(against.tasks, 'task')} cannot show that the margin holds for {', '.join(undecided)}. "
            "Add tasks, or widen [gate.margins].",
        )
    elif not any(map(is_quality, passed)):
        yield Hold(
            "no_quality",
            "No gated measure of quality could be compared with the baseline. Run the baseline again.",
        )


def _warnings(run: Run, baseline: Run | None, against: Against | None) -> Iterator[str]:
    if run.header.scripted:
        yield f"Scripted, with no model behind them: {', '.join(run.header.scripted)}."
    if against and against.left_out:
        yield f"New or changed since the baseline, so not compared: {_first_few(against.left_out)}."
    if baseline and baseline.header.panel != run.header.panel:
        yield "The baseline's config had another panel, so the rubric's scores are not compared."


def _where(trials: Sequence[Trial]) -> str:
    return f"{counted(len(trials), 'trial')}: {_first_few(sorted({trial.task_id for trial in trials}))}"


def _first_few(names: Iterable[str]) -> str:
    listed = list(names)
    shown = ", ".join(listed[:_MOST_NAMED])
    if len(listed) > _MOST_NAMED:
        shown += f" and {len(listed) - _MOST_NAMED:,} more"
    return shown
