"""Keeps a verdict from vouching for writes that nothing has looked at."""

from collections.abc import Iterator, Sequence

from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.config.reach import pattern_of
from shadow.storage.step_tally import StepTally
from stats import Hold, reasons, words


def checks_writes(config: Config) -> bool:
    """Returns whether there is a judge, or a gated grader that may compare the arguments of calls."""
    has_gated_credit = "credit" in config.gate.gated
    for grader in config.graders:
        compares = grader.type == "python" or (grader.type == "agreement" and grader.arguments)
        if compares and (grader.kind != "partial" or has_gated_credit):
            return True
    return bool(config.judges)


def unchecked_writes(steps: StepTally, *, are_checked: bool) -> Iterator[Hold]:
    """Yields a hold if the candidate's writes differ from production's, and nothing can say who is right."""
    if steps.pairs_with_stand_ins and not are_checked:
        yield Hold(
            "unchecked_writes",
            f"In {words.counted(steps.pairs_with_stand_ins, 'pair')} the candidate tried a write that "
            "production did not make, and no judge or gated grader compares writes. Add a judge, or a "
            'grader with type = "agreement".',
        )


def stand_in_hosts(candidate: CandidateSettings) -> tuple[str, ...]:
    """Returns the hosts in `stand_ins`, without the paths, since a webhook's is a secret."""
    return tuple(sorted({pattern_of(entry).host for entry in candidate.stand_ins}))


def uncompared_calls(hosts: Sequence[str]) -> Iterator[str]:
    """Yields the warning that says which calls a verdict is not about."""
    if hosts:
        yield (
            f"This verdict does not cover calls to {reasons.listed(hosts)} that stand_ins answer, so a wrong "
            "one would go unseen. Declare a host under [[tools]] to compare them."
        )
