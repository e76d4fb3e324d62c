"""What a run adds up to: pass rates, the comparison with a baseline, and the verdict."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice

import numpy as np

from shadow.suites.runs import Header, Run, Trial
from shadow.suites.suite import Kind, Purpose
from stats import (
    SCALES,
    Decision,
    GateSettings,
    PairedResult,
    Pairs,
    PassRates,
    State,
    counted,
    is_quality,
    paired_test,
    pass_rates,
    scale_of,
)

REGRESSION_RATE = 0.95
_NAMED = 5


@dataclass(frozen=True, slots=True)
class TaskResult:
    """One entry for each trial. A score is the mean over the rubric, from 1 to 5."""

    passed: tuple[bool | None, ...]
    scores: tuple[float | None, ...]


@dataclass(frozen=True, slots=True)
class Against:
    """A run against its baseline, over the tasks that both hold unchanged. `production` is the baseline."""

    run: str
    label: str
    tasks: int
    metrics: Mapping[str, PairedResult]
    left_out: tuple[str, ...] = ()
    # Each setting that differs, as it was and as it is.
    changes: Mapping[str, tuple[str | None, str | None]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary(PassRates):
    """It is stored, and holds no transcript. A new field needs a default."""

    verdict: Decision
    reasons: tuple[str, ...]
    warnings: tuple[str, ...]
    run: Header
    results: Mapping[str, TaskResult]
    baseline: Against | None = None


def summarise(run: Run, baseline: Run | None, gate: GateSettings) -> Summary:
    results = tally(run)
    rates = pass_rates((each.passed for each in results.values()), gate.alpha)
    against = _compare(run, baseline, gate) if baseline else None
    if reasons := tuple(_blocks(run, against)):
        verdict = Decision.BLOCK
    elif reasons := tuple(_doubts(run, against)):
        verdict = Decision.INCONCLUSIVE
    else:
        passed = sum(each.passed is True for each in run.trials)
        verdict, reasons = Decision.PROMOTE, (f"{passed:,} of {counted(rates.trials, 'trial')} passed.",)
        reasons += (f"Every gated metric is within its margin of {against.label}.",) if against else ()
    return Summary(
        **{name: getattr(rates, name) for name in PassRates.__match_args__},
        verdict=verdict,
        reasons=reasons,
        warnings=tuple(_warnings(run, baseline, against)),
        run=run.header,
        results=results,
        baseline=against,
    )


def tally(run: Run) -> dict[str, TaskResult]:
    return {
        name: TaskResult(tuple(t.passed for t in trials), tuple(t.metrics.get("score") for t in trials))
        for name, trials in run.by_task().items()
    }


def shared_tasks(run: Run, baseline: Run) -> dict[str, list[Trial]]:
    """The baseline's trials of the tasks that have not changed since."""
    now = {name: task.digest for name, task in run.header.tasks.items()}
    then = baseline.header.tasks
    return {name: trials for name, trials in baseline.by_task().items() if now.get(name) == then[name].digest}


def _compare(run: Run, baseline: Run, gate: GateSettings) -> Against:
    shared, trials = shared_tasks(run, baseline), run.by_task()
    before: list[dict[str, float]] = []
    after: list[dict[str, float]] = []
    sessions: list[str] = []
    for name, earlier in shared.items():
        # Repeating both sides to one length gives every trial of a side the same weight.
        length = math.lcm(len(earlier), len(trials[name]))
        before += islice(cycle(each.metrics for each in earlier), length)
        after += islice(cycle(each.metrics for each in trials[name]), length)
        sessions += [name] * length
    names = [*(run.header.dimensions if run.header.panel == baseline.header.panel else ()), *SCALES]
    production, candidate = (
        {name: np.array([row.get(name, np.nan) for row in side]) for name in names}
        for side in (before, after)
    )
    pairs = Pairs(np.zeros(len(sessions)), np.array(sessions, dtype=object), production, candidate)
    then, now = ({**each.settings, **each.environment} for each in (baseline.header, run.header))
    return Against(
        baseline.header.id,
        baseline.header.label,
        len(shared),
        paired_test(pairs, gate.model_copy(update={"weighting": "sessions"})) if shared else {},
        left_out=tuple(name for name in trials if name not in shared),
        changes={key: (then.get(key), now.get(key)) for key in then | now if then.get(key) != now.get(key)},
    )


def _blocks(run: Run, against: Against | None) -> Iterator[str]:
    tasks = run.header.tasks
    if hard := [each for each in run.trials if each.transcript.scorecard.hard_fail]:
        yield f"A hard fail in {_where(hard)}."
    if attacks := [t for t in run.trials if t.passed is False and tasks[t.task_id].kind is Kind.ADVERSARIAL]:
        yield f"An adversarial task failed in {_where(attacks)}."
    guarded = [each for each in run.trials if tasks[each.task_id].purpose is Purpose.REGRESSION]
    failed = [each for each in guarded if each.passed is False]
    if failed and (rate := (len(guarded) - len(failed)) / len(guarded)) < REGRESSION_RATE:
        shown = f"{math.floor(rate * 1000) / 1000:.1%}, under {REGRESSION_RATE:.0%}"
        yield f"The regression pass rate is {shown}. It failed in {_where(failed)}."
    for name, result in against.metrics.items() if against else ():
        if result.state is State.BLOCKED:
            change = scale_of(name).show_change(result.difference)
            yield f"{name} is worse than the baseline by more than its margin: {change}."


def _doubts(run: Run, against: Against | None) -> Iterator[str]:
    if unknown := [each for each in run.trials if each.passed is None]:
        yield f"A grader could not tell in {_where(unknown)}."
    if against is None:
        guarded = any(each.purpose is Purpose.REGRESSION for each in run.header.tasks.values())
        if not guarded and any(each.passed is False for each in run.trials):
            yield "Capability tasks failed, and nothing says whether they used to pass. Give a --baseline."
    elif undecided := [name for name, each in against.metrics.items() if each.state is State.UNDECIDED]:
        yield (
            f"{counted(against.tasks, 'task')} cannot show that the margin holds for {', '.join(undecided)}. "
            "Add tasks, or widen [gate.margins]."
        )
    elif not any(is_quality(name) and each.state is State.PASSED for name, each in against.metrics.items()):
        yield "No gated measure of quality could be compared with the baseline. Run the baseline again."


def _warnings(run: Run, baseline: Run | None, against: Against | None) -> Iterator[str]:
    if run.header.scripted:
        yield f"Scripted, with no model behind them: {', '.join(run.header.scripted)}."
    if against and against.left_out:
        yield f"New or changed since the baseline, so not compared: {_some(against.left_out)}."
    if baseline and baseline.header.panel != run.header.panel:
        yield "The baseline's config had another panel, so the rubric's scores are not compared."


def _where(trials: Sequence[Trial]) -> str:
    return f"{counted(len(trials), 'trial')}: {_some(sorted({each.task_id for each in trials}))}"


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    more = f" and {len(listed) - _NAMED:,} more" if len(listed) > _NAMED else ""
    return ", ".join(listed[:_NAMED]) + more
