"""Finds what is wrong with a suite, going by its tasks, its past runs and production's traffic."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from judges import GraderKind
from shadow.config import Config
from shadow.evaluation.evaluator import redact_grade
from shadow.storage.samples import Common
from shadow.suites import workspace
from shadow.suites.duplicates import near_duplicates
from shadow.suites.grading import Grading
from shadow.suites.runner import blaming
from shadow.suites.runs import Header
from shadow.suites.suite import Kind, Purpose, Reference, Suite, SuiteTask
from shadow.suites.summary import TaskResult
from stats import counted

# The least and the greatest share of a suite that each kind of task should have.
MIX = {Kind.TYPICAL: (0.6, 0.7), Kind.EDGE: (0.2, 0.3), Kind.ADVERSARIAL: (0.1, 0.15)}
# A task is flaky when the standard deviation of its score on one version is above this.
FLAKY = 0.5
# A task needs this many trials before it is reported as never or always passing.
ENOUGH = 3
# Versions whose mean scores on a task are this close are not told apart by it.
_ALIKE = 0.25
_CHARACTERS_PER_TOKEN = 4

# An earlier run's header, and its results by task id.
Past = tuple[Header, Mapping[str, TaskResult]]


@dataclass(frozen=True, slots=True)
class Share:
    """How much of a suite is of one kind of task, and whether that is within the target."""

    tasks: int
    share: float
    target: tuple[float, float]
    within: bool


@dataclass(frozen=True, slots=True)
class Finding:
    """A problem that one check found with its subject: a task, a slice or an issue category."""

    check: str
    subject: str
    detail: str


@dataclass(frozen=True, slots=True)
class Audit:
    """A suite's size, its mix of tasks and its problems."""

    suite: str
    tasks: int
    runs: int
    mix: Mapping[str, Share]
    findings: Sequence[Finding]


async def audit(
    suite: Suite, path: Path, config: Config, past: Sequence[Past], common: Iterable[Common]
) -> Audit:
    """Audits a suite. It grades each task's reference, which may run commands and call the judges."""
    tasks = suite.active
    findings: list[Finding] = []
    for task in suite.tasks:
        findings += _from_history(task, past)
    for task, earlier in near_duplicates(tasks):
        findings.append(Finding("near_duplicate", task.id, f"It is nearly {earlier.id}."))
    grading = Grading(config, tasks, path.parent)
    for task in tasks:
        if task.reference:
            faults = await _reference_faults(suite, path, task, task.reference, grading)
            if faults:
                findings.append(Finding("reference_fails", task.id, "; ".join(faults)))
    findings += _gaps(suite, config, common)
    findings.sort(key=lambda finding: finding.check)
    return Audit(suite.name, len(tasks), len(past), _mix(tasks), findings)


def _mix(tasks: Sequence[SuiteTask]) -> dict[str, Share]:
    counts = Counter(task.kind for task in tasks)
    mix: dict[str, Share] = {}
    for kind, (low, high) in MIX.items():
        share = counts[kind] / max(len(tasks), 1)
        mix[kind] = Share(counts[kind], share, (low, high), low <= share <= high)
    return mix


def _from_history(task: SuiteTask, past: Sequence[Past]) -> Iterator[Finding]:
    """Yields what past runs show of a task. Runs from before it changed count only if it is retired."""
    digest = task.digest
    history: list[tuple[str, TaskResult]] = []
    passes: list[bool] = []
    for header, results in past:
        if task.id in results and (task.retired or header.tasks[task.id].digest == digest):
            history.append((header.label, results[task.id]))
            passes += [passed for passed in results[task.id].passed if passed is not None]
    record = f"It passed {sum(passes):,} of {counted(len(passes), 'trial')}"
    if task.retired:
        yield Finding("retired", task.id, f"{task.retired.rstrip('.')}. {record}.")
        return
    if len(passes) >= ENOUGH and not any(passes):
        yield Finding("never_passes", task.id, f"{record}. Suspect the task or its grader.")
    if len(passes) >= ENOUGH and all(passes) and task.purpose is Purpose.CAPABILITY:
        yield Finding("always_passes", task.id, f"{record}. It is ready for `purpose: regression`.")
    yield from _from_scores(task, history)


def _from_scores(task: SuiteTask, history: Sequence[tuple[str, TaskResult]]) -> Iterator[Finding]:
    """Yields a finding if a task's scores vary within one version, or do not vary between versions."""
    # The graders' and the judges' scores are kept apart, by version, both on the rubric's scale of 1 to 5.
    graded, judged = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    for version, result in history:
        graded[version] += [1 + 4 * passed for passed in result.passed if passed is not None]
        judged[version] += [score for score in result.scores if score is not None]

    spreads = []
    for version, scores in (*graded.items(), *judged.items()):
        if len(scores) > 1:
            spreads.append((stdev(scores), version))
    spread, version = max(spreads, default=(0, ""))
    if spread > FLAKY:
        yield Finding("flaky", task.id, f"Its score varies by {spread:.2f} (sd) on {version} alone.")

    graded_means = [fmean(scores) for scores in graded.values() if scores]
    judged_means = [fmean(scores) for scores in judged.values() if scores]
    if len(graded_means) > 1 and _are_alike(graded_means) and _are_alike(judged_means):
        yield Finding("tells_nothing", task.id, f"{len(graded_means)} versions did equally well on it.")


def _are_alike(means: Sequence[float]) -> bool:
    return not means or max(means) - min(means) < _ALIKE


async def _reference_faults(
    suite: Suite, path: Path, task: SuiteTask, reference: Reference, grading: Grading
) -> list[str]:
    """Grades a task's reference, and says which graders it fails.

    State graders are left out, since a reference can leave files behind but no state on a server.
    """
    redaction = grading.redactor.begin()
    with blaming(task, grading.redactor):
        grades = await grading.grade_answer(task, reference.answer, redaction)
        if reference.files:
            graders = [grader for grader in task.graders if grader.type != "state"]
            local = task.model_copy(update={"graders": graders})
            async with workspace.prepare(suite, path, local, "reference") as space:
                before = await grading.before(local, space)
                space.write(reference.files)
                grades += await grading.outcome(local, space, before)
    failed = [grade for grade in grades if grade.failed and grade.kind is not GraderKind.PARTIAL]
    return [f"{grade.grader}: {redact_grade(grade, redaction).detail}" for grade in failed]


def _gaps(suite: Suite, config: Config, common: Iterable[Common]) -> Iterator[Finding]:
    """Yields a finding for each slice or issue that is common in production and that no task covers."""
    tags: set[str] = set()
    covered: set[tuple[str, str]] = set()
    for task in suite.active:
        tags.update(task.tags)
        covered.update(_labels(task, suite, config))
    for label in common:
        if (label.slice, label.value) in covered or label.value.lower() in tags:
            continue
        if label.slice:
            detail = f"It is {label.share:.0%} of production's traffic, and no task has it."
            yield Finding("missing_slice", f"{label.slice}={label.value}", detail)
        else:
            detail = f"It is in {label.share:.0%} of production's answers with an issue, and no task has it."
            yield Finding("missing_issue", label.value, detail)


def _labels(task: SuiteTask, suite: Suite, config: Config) -> list[tuple[str, str]]:
    """Lists the (slice, value) pairs that a task covers. An issue category has "" as its slice."""
    tokens = sum(len(turn.text) for turn in task.input) // _CHARACTERS_PER_TOKEN
    slices = {
        "route": task.route or suite.agent.route,
        "model": task.model or suite.agent.model or "",
        "context": "long" if tokens >= config.gate.long_context else "short",
        **task.slices,
    }
    return [*slices.items(), *(("", issue) for issue in task.issues)]
