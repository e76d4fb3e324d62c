"""Takes a forgotten sample's text out of the runs of tasks that were drafted from it."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from judges import Task, Turn
from shadow.storage.transcripts import Transcript
from shadow.suites import runs
from shadow.suites.drafts import task_id_for
from shadow.suites.runs import Header, Trial

FORGOTTEN = "[forgotten]"


def tasks_from(header: Header, samples: Collection[str]) -> set[str]:
    """Names the run's tasks that were drafted from these samples, even those renamed since."""
    drafted = {task_id_for(sample) for sample in samples}
    return {name for name, task in header.tasks.items() if name in drafted or task.origin in samples}


def forget_in_files(data_dir: Path, samples: Collection[str]) -> None:
    """Blanks these samples' text in the runs that `data_dir` keeps. Their scores stay."""
    folder = data_dir / "suites"
    for path in (*folder.glob("*.jsonl"), *folder.glob("*.unfinished")):
        run = runs.read_so_far(path)
        if run is None:
            continue
        tasks = tasks_from(run.header, samples)
        if tasks:
            trials = [_without_text(trial) if trial.task_id in tasks else trial for trial in run.trials]
            runs.rewrite(path, replace(run, trials=trials))


def _without_text(trial: Trial) -> Trial:
    answer, scorecard = trial.transcript.answer, trial.transcript.scorecard
    blank = replace(answer, text=FORGOTTEN, tool_calls=(), steps=(), error=answer.error and FORGOTTEN)
    grades = tuple(replace(grade, detail="") for grade in scorecard.grades)
    scores = replace(scorecard, judgements=(), grades=grades)
    return replace(trial, transcript=Transcript(Task((Turn("user", FORGOTTEN),)), blank, scores))
