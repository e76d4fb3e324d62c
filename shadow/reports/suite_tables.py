"""Lays out a run's figures as rows of text, for the terminal and Markdown. The first row is the header."""

from shadow.suites.summary import Against, Summary
from stats import PassRates, State, scale_of, words

Rows = list[list[str]]


def of_run(summary: Summary) -> list[Rows]:
    """Returns the tables of pass rates, metrics and changed settings, without those that are empty."""
    tables = [rates(summary)]
    if summary.baseline:
        tables += [_metrics(summary.baseline), _changes(summary.baseline)]
    return [rows for rows in tables if len(rows) > 1]


def rates(rates: PassRates) -> Rows:
    """Returns the table of pass@k and pass^k, with their intervals."""
    interval = f"{rates.confidence * 100:g}% interval"
    rows = [["k", "tasks", "pass@k", interval, "pass^k", interval]]
    for k, tasks in rates.tasks_at_k.items():
        any_of = _rate_cells(rates.pass_at_k[k], rates.pass_at_k_interval[k])
        all_of = _rate_cells(rates.pass_hat_k[k], rates.pass_hat_k_interval[k])
        rows.append([str(k), f"{tasks:,}", *any_of, *all_of])
    return rows


def _rate_cells(rate: float, interval: tuple[float, float]) -> list[str]:
    return [words.figure(rate, "success"), " to ".join(words.figure(end, "success") for end in interval)]


def _metrics(against: Against) -> Rows:
    rows = [["metric", "baseline", "this run", "change", "interval", "margin", "state"]]
    for name, result in against.metrics.items():
        scale = scale_of(name)
        rows.append(
            [
                words.name(name),
                words.figure(result.production, name),
                words.figure(result.candidate, name),
                words.change(result.difference, name),
                " to ".join(words.change(end, name) for end in result.interval),
                "" if result.margin is None else words.change(scale.worsening * result.margin, name),
                "" if result.state is State.UNGATED else result.state,
            ]
        )
    return rows


def _changes(against: Against) -> Rows:
    changed = ([key, then or "", now or ""] for key, (then, now) in against.changes.items())
    return [["setting", "baseline", "this run"], *changed]
