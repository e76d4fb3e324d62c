"""What is wrong with a suite, going by its tasks, its past runs and production's traffic."""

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

MIX = {Kind.TYPICAL: (0.6, 0.7), Kind.EDGE: (0.2, 0.3), Kind.ADVERSARIAL: (0.1, 0.15)}
FLAKY = 0.5
# "Never" and "always" are not said of fewer trials.
ENOUGH = 3
# Versions whose mean scores on a task are this close are not told apart by it.
_ALIKE = 0.25
_CHARACTERS_PER_TOKEN = 4

Past = tuple[Header, Mapping[str, TaskResult]]


@dataclass(frozen=True, slots=True)
class Share:
    tasks: int
    share: float
    target: tuple[float, float]
    within: bool


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    subject: str
    detail: str


@dataclass(frozen=True, slots=True)
class Audit:
    suite: str
    tasks: int
    runs: int
    mix: Mapping[str, Share]
    findings: Sequence[Finding]


async def audit(
    suite: Suite, path: Path, config: Config, past: Sequence[Past], common: Iterable[Common]
) -> Audit:
    tasks = suite.active
    findings = [finding for task in suite.tasks for finding in _from_history(task, past)]
    findings += (Finding("near_duplicate", a.id, f"It is nearly {b.id}.") for a, b in near_duplicates(tasks))
    grading = Grading(config, tasks, path.parent)
    for task in tasks:
        if task.reference and (faults := await _faults(suite, path, task, task.reference, grading)):
            findings.append(Finding("reference_fails", task.id, "; ".join(faults)))
    findings += _gaps(suite, config, common)
    return Audit(suite.name, len(tasks), len(past), _mix(tasks), sorted(findings, key=lambda f: f.check))


def _mix(tasks: Sequence[SuiteTask]) -> dict[str, Share]:
    counts = Counter(task.kind for task in tasks)
    shares = {kind: counts[kind] / max(len(tasks), 1) for kind in MIX}
    return {
        kind: Share(counts[kind], shares[kind], (low, high), low <= shares[kind] <= high)
        for kind, (low, high) in MIX.items()
    }


def _from_history(task: SuiteTask, past: Sequence[Past]) -> Iterator[Finding]:
    """Only runs of the task as it now reads count, except in a retired one's history."""
    digest = task.digest
    results = [
        (header.label, results[task.id])
        for header, results in past
        if task.id in results and (task.retired or header.tasks[task.id].digest == digest)
    ]
    passes = [passed for _, result in results for passed in result.passed if passed is not None]
    record = f"It passed {sum(passes):,} of {counted(len(passes), 'trial')}"
    if task.retired:
        yield Finding("retired", task.id, f"{task.retired.rstrip('.')}. {record}.")
        return
    if len(passes) >= ENOUGH and not any(passes):
        yield Finding("never_passes", task.id, f"{record}. Suspect the task or its grader.")
    if len(passes) >= ENOUGH and all(passes) and task.purpose is Purpose.CAPABILITY:
        yield Finding("always_passes", task.id, f"{record}. It is ready for `purpose: regression`.")

    # On the rubric's scale of 1 to 5: one series for the graders and one for the judges, by version.
    graded, judged = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    for version, result in results:
        graded[version] += [1 + 4 * passed for passed in result.passed if passed is not None]
        judged[version] += [score for score in result.scores if score is not None]
    spreads = [(stdev(each), version) for version, each in (*graded.items(), *judged.items()) if each[1:]]
    spread, version = max(spreads, default=(0, ""))
    if spread > FLAKY:
        yield Finding("flaky", task.id, f"Its score varies by {spread:.2f} (sd) on {version} alone.")
    means = [[fmean(each) for each in series.values() if each] for series in (graded, judged)]
    if len(means[0]) > 1 and all(max(each) - min(each) < _ALIKE for each in means if each):
        yield Finding("tells_nothing", task.id, f"{len(means[0])} versions did equally well on it.")


async def _faults(
    suite: Suite, path: Path, task: SuiteTask, reference: Reference, grading: Grading
) -> list[str]:
    """A reference can leave files behind, but no state on a server."""
    redaction = grading.redactor.begin()
    with blaming(task, grading.redactor):
        grades = await grading.own(task, reference.answer, redaction)
        if reference.files:
            local = task.model_copy(update={"graders": [g for g in task.graders if g.type != "state"]})
            async with workspace.prepare(suite, path, local, "reference") as space:
                before = await grading.before(local, space)
                space.write(reference.files)
                grades += await grading.outcome(local, space, before)
    failed = [grade for grade in grades if grade.failed and grade.kind is not GraderKind.PARTIAL]
    return [f"{grade.grader}: {redact_grade(grade, redaction).detail}" for grade in failed]


def _gaps(suite: Suite, config: Config, common: Iterable[Common]) -> Iterator[Finding]:
    tags = {tag for task in suite.active for tag in task.tags}
    covered = {label for task in suite.active for label in _labels(task, suite, config)}
    for each in common:
        if (each.slice, each.value) in covered or each.value.lower() in tags:
            continue
        if each.slice:
            detail = f"It is {each.share:.0%} of production's traffic, and no task has it."
            yield Finding("missing_slice", f"{each.slice}={each.value}", detail)
        else:
            detail = f"It is in {each.share:.0%} of production's answers with an issue, and no task has it."
            yield Finding("missing_issue", each.value, detail)


def _labels(task: SuiteTask, suite: Suite, config: Config) -> list[tuple[str, str]]:
    tokens = sum(len(turn.text) for turn in task.input) // _CHARACTERS_PER_TOKEN
    slices = {
        "route": task.route or suite.agent.route,
        "model": task.model or suite.agent.model or "",
        "context": "long" if tokens >= config.gate.long_context else "short",
        **task.slices,
    }
    return [*slices.items(), *(("", issue) for issue in task.issues)]
