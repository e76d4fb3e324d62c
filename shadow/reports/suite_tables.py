"""A run's figures as rows of text, which the terminal and Markdown both show. The first row is the header."""

from shadow.suites.summary import Against, Summary
from stats import PassRates, State, scale_of

Rows = list[list[str]]


def of_run(summary: Summary) -> list[Rows]:
    against = summary.baseline
    tables = [rates(summary), *((_metrics(against), _changes(against)) if against else ())]
    return [rows for rows in tables if rows[1:]]


def rates(rates: PassRates) -> Rows:
    interval = f"{rates.confidence * 100:g}% interval"
    rows = [["k", "tasks", "pass@k", interval, "pass^k", interval]]
    for k, tasks in rates.tasks_at_k.items():
        any_of, all_of = (
            "{:.3f} to {:.3f}".format(*each[k])
            for each in (rates.pass_at_k_interval, rates.pass_hat_k_interval)
        )
        rows.append(
            [str(k), f"{tasks:,}", f"{rates.pass_at_k[k]:.3f}", any_of, f"{rates.pass_hat_k[k]:.3f}", all_of]
        )
    return rows


def _metrics(against: Against) -> Rows:
    rows = [["metric", "baseline", "this run", "change", "interval", "margin", "state"]]
    for name, each in against.metrics.items():
        scale = scale_of(name)
        rows.append(
            [
                name,
                scale.show(each.production),
                scale.show(each.candidate),
                scale.show_change(each.difference),
                " to ".join(map(scale.show_change, each.interval)),
                "" if each.margin is None else scale.show_change(scale.worsening * each.margin),
                "" if each.state is State.UNGATED else each.state,
            ]
        )
    return rows


def _changes(against: Against) -> Rows:
    changed = ([key, then or "", now or ""] for key, (then, now) in against.changes.items())
    return [["setting", "baseline", "this run"], *changed]
