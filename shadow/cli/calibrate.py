"""`shadow calibrate`: the judges against people's labels."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.progress import Progress
from rich.table import Table

from shadow.cli.options import AsJson, ConfigPath, ask_server
from shadow.core.errors import UserError
from shadow.reports.console import err, out, print_json

if TYPE_CHECKING:
    from judges import Weights
    from judges.calibration import Agreement, Estimate, Report

DEFAULT_OUTPUT = Path("calibration.json")


def calibrate(
    file: Annotated[
        Path | None, typer.Argument(help="Labels in CSV or JSON Lines.", show_default="the stored labels")
    ] = None,
    rejudge: Annotated[
        bool, typer.Option("--rejudge", help="Put stored answers to every judge again.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where to write weights.", show_default=str(DEFAULT_OUTPUT)),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="An earlier calibration to match.", show_default="panel.calibration"
        ),
    ] = None,
    tolerance: Annotated[float, typer.Option(min=0, max=1, help="How far agreement may fall.")] = 0.05,
    config: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Measure the judges against people's labels, and fit their weights. Exit 1 if agreement has fallen."""
    from judges import Usage
    from judges.calibration import Label
    from judges.calibration import report as reports
    from shadow.config import load
    from shadow.labels import calibration
    from shadow.labels.label_file import read_label_file

    settings = load(config)
    if not settings.judges:
        raise UserError(
            "judges: none is configured, so there is nothing to calibrate. Add a [[judges]] section."
        )
    named = settings.panel.calibration
    in_use = named if named and named.exists() else None
    everyone = settings.panel.model_copy(update={"audit_share": 1, "mode": "pairwise", "calibration": in_use})
    spent: list[Usage] = []
    panel = settings.model_copy(update={"panel": everyone, "graders": ()}).build_panel(
        on_call=lambda _judge, usage, _ok: spent.append(usage)
    )
    before = _read(baseline) if baseline else panel.weights
    target = output or named or DEFAULT_OUTPUT
    if not target.parent.is_dir():
        raise UserError(f"{target}: its folder does not exist. Create it, or change --output.")

    material, of_stored_answers = calibration.Material(), list[Label]()
    if file:
        material, of_stored_answers = calibration.from_file(read_label_file(file, panel.dimensions))
    if of_stored_answers:
        ask_server(settings, lambda api: api.add_labels(of_stored_answers))
    if of_stored_answers or not file:
        stored = ask_server(settings, lambda api: api.labelled_answers())
        calibration.add_stored(material, stored, panel, rejudge=rejudge)
    with Progress(console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task("Judging", total=len(material.unjudged))
        asyncio.run(calibration.judge(material, panel, partial(progress.advance, bar)))
    report = reports.calibrate(material.items, settings.judges, panel.dimensions, material.contests)
    scripted = [
        f"Judge {each.name} is scripted, and not a model." for each in settings.judges if each.scripted
    ]
    report = replace(
        report,
        weights=report.weights.model_copy(update={"prompt": panel.prompt_fingerprint}),
        warnings=[*scripted, *material.notes, *report.warnings],
    )
    falls = reports.falls(before.agreement, report, tolerance)

    if falls:
        kept = "agreement has fallen"
    elif not report.weights.agreement:
        kept = "no agreement could be measured"
    else:
        # New weights restart every comparison, so the file in use is replaced only by name.
        kept = f"{in_use} is in use. Name it in --output to replace it" if in_use and not output else ""
    if not kept:
        _write(target, report.weights)

    usage = sum(spent, Usage())
    if as_json:
        print_json({**asdict(report), "falls": falls, "usage": usage, "written": None if kept else target})
    else:
        _print(report)
        for sentence in (*report.warnings, *falls):
            out.print(f"! {sentence}")
        cost = "unknown" if usage.cost is None else f"${usage.cost:.2f}"
        out.print(f"\n{report.items:,} items, {usage.calls:,} judge calls, cost {cost}.")
        out.print(
            f"Nothing written: {kept}."
            if kept
            else f"Wrote {target}. The panel loads it from panel.calibration."
        )
    if falls:
        raise typer.Exit(1)


def _read(path: Path) -> "Weights":
    from judges import Weights, read_document

    try:
        return read_document("baseline", path, Weights)
    except ValueError as error:
        raise UserError(str(error)) from None


def _write(path: Path, weights: "Weights") -> None:
    # Whole or not at all, since an evaluator may be reloading it.
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_text(weights.model_dump_json(indent=2) + "\n", encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise UserError(f"{path}: {error.strerror}. Choose another --output.") from None


def _print(report: "Report") -> None:
    for name in dict.fromkeys(row.dimension for row in report.agreement):
        rows = [row for row in report.agreement if row.dimension == name]
        columns = [_figures(row) for row in rows]
        lines = ([title, *(column[title] for column in columns)] for title in columns[0])
        _table([name, *(row.judge or "panel" for row in rows)], lines)
        for fit in (each for each in report.fits if each.dimension == name):
            corrected = f", {fit.corrected:.2f} with a length correction" if fit.length else ""
            out.print(f"Held-out Spearman: {_gain(fit.configured, fit.fitted, fit.judges)}{corrected}.")
            out.print(f"Weights: {_listed(fit.weights)}.\n")
    if report.choices:
        lines = (
            [
                each.judge,
                f"{each.consistent} of {each.count}",
                _shown(each.accuracy),
                _shown(each.position_bias),
            ]
            for each in report.choices
        )
        _table(["pairwise", "consistent", "right in both orders", "picks the first shown"], lines)
    if choices := report.choice_fit:
        out.print(f"Held-out accuracy: {_gain(choices.configured, choices.fitted, choices.judges)}.")
        out.print(f"Weights: {_listed(choices.weights)}. The panel needs {choices.calls:.0%} of the calls.\n")
    if report.overruled:
        out.print(f"Share of sure first judges that the rest overrule: {_shown(report.overruled)}.\n")


def _figures(row: "Agreement") -> dict[str, str]:
    from judges import Confidence

    digits = len(str(max(map(max, row.confusion))))
    return {
        "items": str(row.count),
        "Spearman": _shown(row.spearman),
        "reaches 0.7": "NO" if row.flagged else "yes",
        "Kendall": _shown(row.kendall),
        "weighted kappa": _shown(row.kappa),
        "precision on bad": _shown(row.precision),
        "recall on bad": _shown(row.recall),
        **{f"accuracy if {level}": _shown(row.accuracy.get(level)) for level in Confidence},
        "length bias": _shown(row.length_bias),
        "own-family bias": _shown(row.family_bias),
        **{
            f"people's {score} as 1-5": " ".join(f"{count:{digits}}" for count in counts)
            for score, counts in enumerate(row.confusion, start=1)
        },
    }


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for line in lines:
        table.add_row(*line)
    out.print(table, "")


def _shown(estimate: "Estimate | None") -> str:
    return f"{estimate.value:.2f} [{estimate.low:.2f},{estimate.high:.2f}]" if estimate else "-"


def _gain(configured: float, fitted: float, judges: dict[str, float]) -> str:
    return f"best judge {max(judges.values()):.2f}, configured weights {configured:.2f}, fitted {fitted:.2f}"


def _listed(weights: dict[str, float]) -> str:
    return ", ".join(f"{judge} {weight:.2f}" for judge, weight in weights.items())
