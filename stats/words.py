"""Writes figures with their units, and names as people read them.

Verdicts, pages, alerts and the terminal all use these functions, so a figure reads the same in each.
"""

from datetime import UTC, datetime
from decimal import Decimal

from stats.scales import UNBOUNDED, scale_of

# Stands for a figure that was not measured.
UNKNOWN = "\N{EN DASH}"

_IN_DOLLARS = ("cost", "judge_cost")
_IN_SECONDS = ("latency", "first_output")
_COUNTS = {
    "tokens": "token",
    "input_tokens": "token",
    "output_tokens": "token",
    "tool_calls": "call",
    "characters": "character",
}
_LABELS = {"error": "Error rate", "hard_fail": "Hard fails"}
_TITLES = {
    "error": "the error rate",
    "hard_fail": "the hard-fail rate",
    "thumbs_down": "the thumbs-down rate",
    "tokens": "token use",
    "first_output": "time to first output",
}


def figure(value: float | None, metric: str = "score") -> str:
    """Writes a metric's value in its unit, such as "4.10", "2.5%", "$0.0042", "216 ms" or "1,200 tokens"."""
    if value is None:
        return UNKNOWN
    if metric in _IN_DOLLARS:
        return dollars(value)
    if metric in _IN_SECONDS:
        return seconds(value)
    if metric in _COUNTS:
        return f"{_three_digits(value)} {_COUNTS[metric]}{'' if value == 1 else 's'}"
    return f"{value:z.1%}" if scale_of(metric).kind == "rate" else f"{value:z.2f}"


def change(difference: float, metric: str = "score") -> str:
    """Writes a change with its sign, or with none if it rounds to zero. An amount's change is relative."""
    if difference >= UNBOUNDED:
        return "unbounded"
    form = {"score": ".2f", "rate": ".1%", "amount": ",.0%"}[scale_of(metric).kind]
    size = format(abs(difference), form)
    if size == format(0, form):
        return size
    return f"-{size}" if difference < 0 else f"+{size}"


def dollars(amount: float) -> str:
    """Writes a sum of money. One under ten cents keeps three significant digits."""
    if amount >= 0.1 or round(amount, 2) == amount:
        return f"${amount:z,.2f}"
    return f"${_three_digits(amount)}"


def seconds(elapsed: float) -> str:
    """Writes a measured time, such as "216 ms" or "1.50 s"."""
    milliseconds = 1000 * elapsed
    if round(milliseconds) >= 1000:
        return f"{elapsed:,.2f} s"
    return f"{milliseconds:.1f} ms" if 0 < milliseconds < 1 else f"{milliseconds:z.0f} ms"


def percent(share: float | None) -> str:
    """Writes a share, which reads as 0% or 100% only if it is exactly that."""
    if share is None:
        return UNKNOWN
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:z.0%}"


def counted(count: int, noun: str) -> str:
    """Writes a count with its noun, such as "1 pair" or "1,200 pairs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    """Writes a duration in the largest unit of which it has at least two, such as "90 minutes"."""
    for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return counted(round(seconds / size), unit)
    return counted(max(round(seconds), 1), "second")


def moment(time: float) -> str:
    """Writes a Unix time as a date and time in UTC, to the minute."""
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC"


def name(key: str) -> str:
    """Writes the key of a metric, category or state as words, such as "user preference"."""
    return key.replace("_", " ")


def label(key: str) -> str:
    """Writes such a key as a heading, such as "User preference"."""
    return _LABELS.get(key) or sentence(name(key))


def title(metric: str) -> str:
    """Returns what a metric is called in a sentence, such as "the error rate" for `error`."""
    return _TITLES.get(metric) or name(metric)


def sentence(text: str) -> str:
    """Capitalises the first letter, and leaves the rest as it is."""
    return text[:1].upper() + text[1:]


def candidate(called: str) -> str:
    """Names a candidate at the start of a sentence. An unnamed one is called `candidate`."""
    return "The candidate" if called == "candidate" else f"Candidate {called}"


def _three_digits(value: float) -> str:
    """Rounds to three significant digits, or to a whole number from 1,000 on. It writes no exponent."""
    if value >= 1000:
        return f"{value:,.0f}"
    return f"{Decimal(f'{value:.3g}'):z,f}"
