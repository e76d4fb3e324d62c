"""`shadow plan`: estimate the samples, time and cost that a verdict needs."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shadow.cli.options import AsJson, ConfigPath, ask_server
from shadow.core.errors import UserError
from shadow.reports.console import out, print_json

if TYPE_CHECKING:
    from shadow.config import Config
    from stats import Pairs, Plan


def plan(
    effect_size: Annotated[
        float | None, typer.Option(help="The drop to notice, in standard deviations.", show_default="0.2")
    ] = None,
    drop: Annotated[float | None, typer.Option(help="The drop to notice, in the metric's points.")] = None,
    metric: Annotated[str, typer.Option(help="A dimension of the rubric, or success.")] = "correctness",
    power: Annotated[float, typer.Option(help="The chance of noticing it.")] = 0.8,
    traffic: Annotated[float | None, typer.Option(help="Requests a day.")] = None,
    days: Annotated[float, typer.Option(help="How long a verdict may take.")] = 7,
    rate: Annotated[float | None, typer.Option(help="A sampling rate to try, up to 1.")] = None,
    candidate_cost: Annotated[float | None, typer.Option(help="Dollars to replay one request.")] = None,
    judge_cost: Annotated[float | None, typer.Option(help="Dollars to score one answer.")] = None,
    sd: Annotated[float | None, typer.Option(help="The metric's standard deviation.")] = None,
    correlation: Annotated[float, typer.Option(help="Between the two sides' values.")] = 0.5,
    stored: Annotated[bool, typer.Option("--stored", help="Take the variance from stored pairs.")] = False,
    candidate: Annotated[str | None, typer.Option(help="Whose stored pairs, if there are several.")] = None,
    pilot: Annotated[Path | None, typer.Option(metavar="FILE", help="Take it from recorded pairs.")] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Work out how many samples a verdict needs, how long that takes and what it costs."""
    from pydantic import ValidationError
    from rich.table import Table

    from shadow.config import load
    from stats import planner

    settings = load(config)
    try:
        question = planner.Question(
            metric=metric,
            effect_size=effect_size,
            drop=drop,
            power=power,
            sd=sd,
            correlation=correlation,
            traffic=traffic,
            rate=rate,
            days=days,
            candidate_cost=candidate_cost,
            judge_cost=judge_cost,
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise UserError(f"--{problem['loc'][0]}: {problem['msg']}.".replace("_", "-")) from None
    try:
        result = planner.plan(question, settings.gate, _pilot(settings, stored, candidate, pilot))
    except planner.PlanError as error:
        raise UserError(str(error)) from None
    if as_json:
        return print_json(result)

    source = f"measured on {result.pilot_units:,} units" if result.pilot_units else "assumed"
    out.print(
        f"A drop of {result.drop:.3g} in {result.metric} (effect size {result.effect_size:.3g}), at alpha "
        f"{result.alpha:g} and power {result.power:g}.\nStandard deviation {result.sd:.2f}, and "
        f"{result.difference_sd:.2f} for a difference ({source}).\n"
    )
    table = Table.grid(padding=(0, 2))
    for row in _rows(result, days):
        table.add_row(*row)
    out.print(table)
    for note in result.notes:
        out.print(f"\n{note}", style="yellow")
    if traffic is None:
        out.print("\nAdd --traffic for the sampling rate and the time to a verdict.", style="dim")
    return None


def _pilot(config: "Config", stored: bool, candidate: str | None, file: Path | None) -> "Pairs | None":
    """Return the pairs to measure the variance on, from a file or the store, or None to assume it."""
    if file and (stored or candidate):
        raise UserError("--pilot and --stored: choose one.")
    if file:
        from rich.progress import Progress

        from shadow.gate.batch import only_tested
        from shadow.gate.compare import read_file

        recorded, _ = read_file(file, config, Progress(disable=True))
        pairs, _ = recorded.as_pairs()
        return only_tested(pairs, config.gate)
    if stored or candidate:
        from shadow.gate.batch import numbers_as_pairs

        return numbers_as_pairs(ask_server(config, lambda api: api.numbers(candidate)))
    return None


def _rows(plan: "Plan", days: float) -> Iterator[tuple[str, str]]:
    """Yield the label and the value of each row of the plan's table."""
    from stats import duration

    yield "Unpaired, one look", f"{plan.unpaired_per_arm:,} units a side"
    yield "Paired, one look", f"{plan.paired:,} units"
    yield "Sequential, any number of looks", f"{plan.sequential:,} units"
    if plan.to_promote:
        yield "To promote an equal candidate", f"{plan.to_promote:,} units (slowest: {plan.slowest_metric})"
    if plan.labels_needed:
        yield "Labels from people", f"about {plan.labels_needed:,} pairs, or fewer with good judges"
    yield "Plan for", f"{plan.pairs_needed:,} pairs"
    if plan.sampling_rate and plan.days_to_verdict:
        yield "Sampling rate", f"{plan.sampling_rate * 100:.3g}% ({plan.pairs_per_day:,.0f} pairs a day)"
        yield "Time to a verdict", duration(plan.days_to_verdict * 86_400)
        smallest = plan.smallest_detectable_drop
        yield f"Smallest drop seen in {duration(days * 86_400)}", f"{smallest:.3g}" if smallest else "none"
    for label, cost in (("Cost a day", plan.cost_per_day), ("Cost of a verdict", plan.cost_to_verdict)):
        if cost is not None:
            yield label, f"${cost:,.2f}"
