"""A verdict in the words and figures that the terminal, the pages and Markdown all show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shadow.gate.report import SCRIPTED_WARNING
from stats import Decision, Hold, Probing, Spent, State, Verdict, counted, words

_UNDECIDED = "undecided"
_ON_MISSING_SCORES = ("one_sided", "unscored", "no_quality", "judges_down")


@dataclass(frozen=True, slots=True)
class Reason:
    """One sentence of a verdict. If it holds a promotion back, `hold` is that hold's code."""

    text: str
    hold: str = ""

    def __str__(self) -> str:
        return f"[{self.hold}] {self.text}" if self.hold else self.text


def with_holds(reasons: Sequence[str], holds: Sequence[Hold]) -> list[Reason]:
    """Lists every reason and every hold, once."""
    codes = {hold.message: hold.code for hold in holds}
    return [Reason(sentence, codes.get(sentence, "")) for sentence in dict.fromkeys([*reasons, *codes])]


def blocks_by_cause(verdict: Verdict) -> list[str]:
    """Names the blocks. Beside a block on the error rate, those that count failed requests come last."""

    def follows_from_errors(block: str) -> bool:
        metric = verdict.metrics.get(block)
        return "error" in verdict.blocks and metric is not None and metric.with_failures

    return sorted(verdict.blocks, key=follows_from_errors)


def probe_notes(probing: Probing | None) -> Iterator[str]:
    """Yields which planted defects the panel caught, and then each of its judges."""
    if probing is None:
        return
    results = []
    for name, kind in probing.kinds.items():
        results.append(f"{name} {kind.caught} of {kind.probes}" if kind.probes else f"{name} untested")
    yield f"Planted defects caught: {', '.join(results)}."
    tallies = []
    for judge in probing.judges:
        by_kind = [kind.judges[judge] for kind in probing.kinds.values() if judge in kind.judges]
        caught, asked = sum(tally.caught for tally in by_kind), sum(tally.probes for tally in by_kind)
        tallies.append(f"{judge} {caught} of {asked}")
    if tallies:
        yield f"By judge: {', '.join(tallies)}."


@dataclass(frozen=True, slots=True)
class VerdictView:
    """A verdict's reasons, warnings and notes, worded for display."""

    verdict: Verdict

    @property
    def reasons(self) -> list[Reason]:
        verdict = self.verdict
        blocks = [verdict.blocks[block] for block in blocks_by_cause(verdict)]
        standing = [sentence for sentence in blocks if sentence in verdict.reasons]
        return with_holds([*standing, *verdict.reasons], verdict.holds)

    @property
    def brief_reasons(self) -> list[Reason]:
        """Lists the same for an overview, with the metrics that passed or are undecided in one sentence."""
        verdict = self.verdict
        if verdict.verdict is Decision.PROMOTE and not verdict.approvals:
            # Where people gate, a page says so above their figures.
            basis = "" if verdict.people else self.basis
            chance = f"The chance of a false promote is at most {self.error_rate}."
            return [Reason(f"Every gated metric is within its margin. {chance} {basis}".strip())]
        reasons = [reason for reason in self.reasons if reason.hold != _UNDECIDED]
        undecided = [name for name, metric in verdict.metrics.items() if metric.state is State.UNDECIDED]
        if undecided and verdict.verdict is not Decision.BLOCK:
            names = ", ".join(map(words.title, undecided))
            reasons.append(Reason(f"Still undecided: {names}.", _UNDECIDED))
        return reasons

    @property
    def cautions(self) -> list[str]:
        """Lists the warnings for a page, which has a banner of its own for scripted judges."""
        return [warning for warning in self.verdict.warnings if warning != SCRIPTED_WARNING]

    @property
    def error_rate(self) -> str:
        return f"{self.verdict.error_rate * 100:g}%"

    @property
    def basis(self) -> str:
        """Says whose scores the verdict rests on. It is empty if neither judges nor people gate it."""
        verdict, people = self.verdict, self.verdict.people
        if people is None:
            is_judged = any(metric.gated and metric.kind == "score" for metric in verdict.metrics.values())
            return "This verdict rests on judges, not on people." if is_judged else ""
        if verdict.rests_on == "judges":
            return "This block rests on judges or measurements, not on people."
        corrections = f", {people.corrected:,} corrected" if people.corrected else ""
        return f"This verdict rests on people: {counted(people.labels, 'labelled pair')}{corrections}."

    @property
    def small_print(self) -> Iterator[str]:
        """Yields what the verdict leaves out, and how likely it is to be wrong."""
        verdict = self.verdict
        if verdict.control and verdict.metrics:
            noises = []
            for name, metric in verdict.metrics.items():
                noises.append(f"{words.title(name)} ±{words.change(metric.noise, name).lstrip('+')}")
            yield f"Noise in one unit: {', '.join(noises)}."
        if verdict.not_measured and verdict.units:
            is_awaited = any(hold.code in _ON_MISSING_SCORES for hold in verdict.holds)
            label = "Not measured on both sides" if is_awaited else "Not measured, so not gated"
            yield f"{label}: {', '.join(map(words.title, verdict.not_measured))}."
        for label, counts in (("Skipped", verdict.skips), ("Lost", verdict.lost)):
            listed = ", ".join(f"{count:,} ({reason})" for reason, count in counts.items() if count)
            if listed:
                yield f"{label}: {listed}."
        yield from probe_notes(verdict.probes)
        if self.basis:
            yield self.basis
        if verdict.spent and (verdict.spent.judge_calls or verdict.spent.candidate_calls):
            yield _describe_spending(verdict.spent)
        yield f"A false promote and a false block each have a chance of at most {self.error_rate}."


def _describe_spending(spent: Spent) -> str:
    parts = []
    for role, calls, dollars in (
        ("judge", spent.judge_calls, spent.judge_dollars),
        ("candidate", spent.candidate_calls, spent.candidate_dollars),
    ):
        if calls:
            price = f" ({words.dollars(dollars)})" if dollars else ""
            parts.append(counted(calls, f"{role} call") + price)
    unpriced = (
        f" No price is known for {counted(spent.unpriced_calls, 'call')}." if spent.unpriced_calls else ""
    )
    return f"Spent: {' and '.join(parts)}.{unpriced}"
