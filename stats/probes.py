"""Tests whether the judges catch planted defects, and holds a promotion until they have shown it.

Each kind of defect has a bet that the judges catch more than a third of its probes. Probes are read in
rounds, so that a judge that is mended can pass later. Round r needs r² times the evidence of the first, so
that waiting does not get a blind judge through.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import numpy as np

from stats.evidence import Bet
from stats.reasons import listed
from stats.verdict import Caught, Hold, KindProbed, Probing
from stats.words import counted

# Probes serve every gate that uses the panel, so their error rate is not any one gate's.
ALPHA = 0.05
MARGIN = 1 / 3
# A round is lost after this many probes that count, or this many in all.
_MOST_COUNTED, _MOST_TAKEN = 60, 100
# A round is given up after this many probes, if no more than this share of them were caught.
_FEWEST_TO_GIVE_UP, _HOPELESS_SHARE = 10, 0.2
# An undecided kind is in doubt after this many probes, unless most of them were caught.
_FEWEST_TO_DOUBT = 3

# A required kind must pass. An occasional one, which fits only some answers, must not be in doubt.
Need = Literal["required", "occasional"]


@dataclass(frozen=True, slots=True)
class Probe:
    """The result of one planted defect. It is stored, and holds no text and no sample's id."""

    kind: str
    # This is 1 for a catch, 0 for a miss, -1 if the original scored lower, and None if both scored badly.
    catch: int | None
    # Whether each judge that read both answers caught the defect.
    judges: Mapping[str, bool] = field(default_factory=dict)
    abstained: bool = False
    # The round that it was taken for. One that was in flight when its round ended counts in no other.
    round: int = 1
    at: float = 0.0
    # A digest of how the judges were reached.
    setup: str = ""
    calls: int = 0
    # What its priced calls cost.
    dollars: float = 0.0
    format: int = 1


@dataclass(frozen=True, slots=True)
class Round:
    """A kind's latest round, which ends with the probe that wins it. Every earlier round was lost."""

    number: int
    probes: Sequence[Probe]
    is_won: bool

    @property
    def fewest_to_win(self) -> int:
        """How many more probes the round takes if each is caught, and so how many may be taken at once."""
        if self.is_won:
            return 0
        catches = _catches(self.probes)
        wins = _wins(catches + (1,) * _MOST_COUNTED, self.number)
        return max(int(wins.argmax()) + 1 - len(catches), 1)


def latest_round(probes: Sequence[Probe]) -> Round:
    """Reads one kind's probes, oldest first, up to the first round that is won or still open."""
    number = 1
    while True:
        window = [probe for probe in probes if probe.round == number][:_MOST_TAKEN]
        wins = _wins(_catches(window), number)
        count = balance = 0
        for taken, probe in enumerate(window, 1):
            if probe.catch is not None:
                count, balance = count + 1, balance + probe.catch
                if wins[count - 1]:
                    return Round(number, window[:taken], is_won=True)
            is_hopeless = count >= _FEWEST_TO_GIVE_UP and balance <= _HOPELESS_SHARE * count
            if is_hopeless or count == _MOST_COUNTED or taken == _MOST_TAKEN:
                number += 1
                break
        else:
            return Round(number, window, is_won=False)


def assess(probes: Sequence[Probe], needs: Mapping[str, Need | None]) -> Probing:
    """Sums up a panel's probes, oldest first. A kind whose need is None is one that the rubric cannot see."""
    kinds, mended_at = {}, None
    for kind in needs:
        of_kind = [probe for probe in probes if probe.kind == kind]
        latest = latest_round(of_kind)
        if latest.is_won:
            of_kind = list(latest.probes)
            if latest.number > 1:
                mended_at = max(mended_at or 0, of_kind[-1].at)
        kinds[kind] = _summary(of_kind, latest)
    missed = (*_on_missed(kinds), *_on_blind_judges(probes))
    holds = missed or tuple(_on_pending(kinds, needs)) or tuple(_on_doubted_judges(probes))
    calls, dollars = sum(probe.calls for probe in probes), sum(probe.dollars for probe in probes)
    return Probing(kinds, holds, mended_at, calls, dollars)


def doubted_judges(probes: Sequence[Probe]) -> dict[str, Caught]:
    """Returns the judges that miss what they score alone, but on too few probes to be called blind.

    Probing goes on for their sake, though not for ever, since a judge may never be alone again.
    """
    if max(Counter(probe.kind for probe in _standing(probes)).values(), default=0) >= _MOST_TAKEN:
        return {}
    failing = _failing_alone(probes)
    return {judge: alone for judge, alone in failing.items() if alone.probes < _FEWEST_TO_GIVE_UP}


def _standing(probes: Sequence[Probe]) -> list[Probe]:
    """Leaves out the lost rounds of each kind that has since passed."""
    standing = []
    for kind in {probe.kind for probe in probes}:
        of_kind = [probe for probe in probes if probe.kind == kind]
        latest = latest_round(of_kind)
        standing += [probe for probe in of_kind if not latest.is_won or probe.round == latest.number]
    return standing


def _failing_alone(probes: Sequence[Probe]) -> dict[str, Caught]:
    """Returns those of several judges that caught next to none of the defects that they scored alone."""
    standing = _standing(probes)
    if len(_by_judge(standing)) < 2:
        return {}
    results = _by_judge([probe for probe in standing if len(probe.judges) == 1])
    return {name: alone for name, alone in results.items() if alone.caught <= _HOPELESS_SHARE * alone.probes}


def _catches(probes: Sequence[Probe]) -> tuple[int, ...]:
    return tuple(probe.catch for probe in probes if probe.catch is not None)


@lru_cache(maxsize=4096)
def _wins(catches: tuple[int, ...], round_number: int) -> np.ndarray:
    payoffs = (np.array(catches, dtype=float) - MARGIN) / (1 + MARGIN)
    return Bet(payoffs).wins(ALPHA / round_number**2)


def _summary(probes: Sequence[Probe], latest: Round) -> KindProbed:
    catches = _catches(probes)
    caught = catches.count(1)
    has_lost = latest.number > 1 and len(catches) >= _FEWEST_TO_GIVE_UP
    is_in_doubt = len(catches) >= _FEWEST_TO_DOUBT and 2 * caught <= len(catches)
    state: Literal["passed", "missed", "undecided", "untested"]
    if latest.is_won:
        state = "passed"
    elif has_lost or is_in_doubt:
        state = "missed"
    else:
        state = "undecided" if probes else "untested"
    return KindProbed(
        state,
        caught,
        len(catches),
        abstained=sum(probe.abstained for probe in probes),
        already_bad=len(probes) - len(catches),
        judges=_by_judge(probes),
    )


def _by_judge(probes: Sequence[Probe]) -> dict[str, Caught]:
    results: dict[str, list[bool]] = {}
    for probe in probes:
        for judge, is_caught in probe.judges.items():
            results.setdefault(judge, []).append(is_caught)
    return {judge: Caught(sum(caught), len(caught)) for judge, caught in sorted(results.items())}


def _on_missed(kinds: Mapping[str, KindProbed]) -> Iterator[Hold]:
    missed = [_describe(name, kind) for name, kind in kinds.items() if kind.state == "missed"]
    if missed:
        yield Hold(
            "probes_missed",
            f"The judges let planted defects through: {listed(missed)}. Their scores may hide the same in "
            "the candidate. Use a stronger judge or a clearer rubric.",
        )


def _on_blind_judges(probes: Sequence[Probe]) -> Iterator[Hold]:
    """Yields a hold for a blind judge whose scores stand alone, although the others carry the panel."""
    for judge, alone in _failing_alone(probes).items():
        if alone.probes >= _FEWEST_TO_GIVE_UP:
            yield Hold(
                "probes_missed",
                f"Judge {judge} caught {alone.caught} of the {alone.probes} planted defects that it scored "
                "alone. Remove it from the panel, or replace it.",
            )


def _on_doubted_judges(probes: Sequence[Probe]) -> Iterator[Hold]:
    for judge, alone in doubted_judges(probes).items():
        yield Hold(
            "probes_pending",
            f"Judge {judge} has caught {alone.caught} of {counted(alone.probes, 'planted defect')} that it "
            "scored alone, which is too few to tell whether it is blind. More answers settle this.",
        )


def _on_pending(kinds: Mapping[str, KindProbed], needs: Mapping[str, Need | None]) -> Iterator[Hold]:
    pending = [
        _describe(name, kind)
        for name, kind in kinds.items()
        if needs[name] == "required" and kind.state != "passed"
    ]
    if pending:
        fewest = latest_round([]).fewest_to_win
        yield Hold(
            "probes_pending",
            "Too few answers have been probed to show that the judges catch planted defects: "
            f"{listed(pending)}. That takes at least {counted(fewest, 'answer')} that the judges score above "
            "2. More such answers lift this.",
        )


def _describe(name: str, kind: KindProbed) -> str:
    facts = [f"{kind.caught} of {kind.probes} caught"]
    if kind.abstained:
        facts.append(f"{kind.abstained} unscored")
    if kind.already_bad:
        facts.append(f"{kind.already_bad} more scored 2 or less even without the defect")
    return f"{name} ({', '.join(facts)})"
