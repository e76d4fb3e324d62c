"""Pieces of suites, and runs made of literal results."""

from datetime import UTC, datetime

from judges.scorecard import Scorecard
from judges.transcript import Answer, Task, Turn
from shadow.storage.transcripts import Transcript
from shadow.suites.runs import Header, Planned, Run, Trial
from shadow.suites.suite import Kind, Purpose


def sh(script):
    return ["sh", "-c", script]


def says(pattern, **more):
    return {"graders": [{"type": "pattern", "pattern": pattern}], **more}


def entry(judge):
    return judge.model_dump(exclude_defaults=True)


def made(results, kind=Kind.TYPICAL, purpose=Purpose.CAPABILITY, version="v1", digests=None, **card):
    """A run from each task's list of passes."""
    tasks = {name: Planned((digests or {}).get(name, name), kind, purpose) for name in results}
    size = max(map(len, results.values()))
    header = Header(1, version, "s", datetime.now(UTC), "a", version, size, tasks, "p", (), (), (), {}, {})
    task = Task((Turn("user", "Hello"),))
    trials = [
        Trial(name, number, passed, Transcript(task, Answer("Hi"), Scorecard(success=passed, **card)))
        for name, passes in results.items()
        for number, passed in enumerate(passes)
    ]
    return Run(header, trials)
