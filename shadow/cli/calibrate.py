"""`shadow calibrate`: measure the judges against people's labels, and fit their weights."""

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
    configured_file = settings.panel.calibration
    file_in_use = configured_file if configured_file and configured_file.exists() else None
    every_judge = settings.panel.model_copy(
        update={"audit_share": 1, "mode": "pairwise", "calibration": file_in_use}
    )
    usages: list[Usage] = []
    panel = settings.model_copy(update={"panel": every_judge, "graders": ()}).build_panel(
        on_call=lambda _judge, usage, _ok: usages.append(usage)
    )
    earlier_weights = _read_weights(baseline) if baseline else panel.weights
    target = output or configured_file or DEFAULT_OUTPUT
    if not target.parent.is_dir():
        raise UserError(f"{target}: its folder does not exist. Create it, or change --output.")

    material, labels_to_store = calibration.Material(), list[Label]()
    if file:
        material, labels_to_store = calibration.from_file(read_label_file(file, panel.dimensions))
    if labels_to_store:
        ask_server(settings, lambda api: api.add_labels(labels_to_store))
    if labels_to_store or not file:
        stored = ask_server(settings, lambda api: api.labelled_answers())
        calibration.add_stored(material, stored, panel, rejudge=rejudge)
    with Progress(console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task("Judging", total=len(material.unjudged))
        asyncio.run(calibration.judge(material, panel, partial(progress.advance, bar)))
    report = reports.calibrate(material.items, settings.judges, panel.dimensions, material.contests)
    scripted_warnings = [
        f"Judge {judge.name} is scripted, and not a model." for judge in settings.judges if judge.scripted
    ]
    report = replace(
        report,
        weights=report.weights.model_copy(update={"prompt": panel.prompt_fingerprint}),
        warnings=[*scripted_warnings, *material.notes, *report.warnings],
    )
    falls = reports.falls(earlier_weights.agreement, report, tolerance)

    if falls:
        why_not_written = "agreement has fallen"
    elif not report.weights.agreement:
        why_not_written = "no agreement could be measured"
    elif file_in_use and not output:
        # New weights restart every comparison, so the file in use is replaced only if --output names it.
        why_not_written = f"{file_in_use} is in use. Name it in --output to replace it"
    else:
        why_not_written = ""
    if not why_not_written:
        _write_weights(target, report.weights)

    usage = sum(usages, Usage())
    if as_json:
        print_json(
            {**asdict(report), "falls": falls, "usage": usage, "written": None if why_not_written else target}
        )
    else:
        _print_report(report)
        for sentence in (*report.warnings, *falls):
            out.print(f"! {sentence}")
        cost = "unknown" if usage.cost is None else f"${usage.cost:.2f}"
        out.print(f"\n{report.items:,} items, {usage.calls:,} judge calls, cost {cost}.")
        if why_not_written:
            out.print(f"Nothing written: {why_not_written}.")
        else:
            out.print(f"Wrote {target}. The panel loads it from panel.calibration.")
    if falls:
        raise typer.Exit(1)


def _read_weights(path: Path) -> "Weights":
    from judges import Weights, read_document

    try:
        return read_document("baseline", path, Weights)
    except ValueError as error:
        raise UserError(str(error)) from None


def _write_weights(path: Path, weights: "Weights") -> None:
    # The file is replaced atomically, since an evaluator may be reloading it.
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_text(weights.model_dump_json(indent=2) + "\n", encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise UserError(f"{path}: {error.strerror}. Choose another --output.") from None


def _print_report(report: "Report") -> None:
    for dimension in dict.fromkeys(row.dimension for row in report.agreement):
        _print_dimension(report, dimension)
    if report.choices:
        lines = []
        for choice in report.choices:
            consistent = f"{choice.consistent} of {choice.count}"
            lines.append(
                [
                    choice.judge,
                    consistent,
                    _format_estimate(choice.accuracy),
                    _format_estimate(choice.position_bias),
                ]
            )
        _print_table(["pairwise", "consistent", "right in both orders", "picks the first shown"], lines)
    fit = report.choice_fit
    if fit:
        out.print(f"Held-out accuracy: {_format_fit(fit.configured, fit.fitted, fit.judges)}.")
        out.print(f"Weights: {_format_weights(fit.weights)}. The panel needs {fit.calls:.0%} of the calls.\n")
    if report.overruled:
        out.print(
            f"Share of sure first judges that the rest overrule: {_format_estimate(report.overruled)}.\n"
        )


def _print_dimension(report: "Report", dimension: str) -> None:
    """Print one dimension's agreement, with a column for the panel and each judge, and its fitted weights."""
    rows = [row for row in report.agreement if row.dimension == dimension]
    columns = [_figures(row) for row in rows]
    lines = []
    for title in columns[0]:
        cells = [column[title] for column in columns]
        lines.append([title, *cells])
    _print_table([dimension, *(row.judge or "panel" for row in rows)], lines)
    for fit in report.fits:
        if fit.dimension == dimension:
            corrected = f", {fit.corrected:.2f} with a length correction" if fit.length else ""
            out.print(f"Held-out Spearman: {_format_fit(fit.configured, fit.fitted, fit.judges)}{corrected}.")
            out.print(f"Weights: {_format_weights(fit.weights)}.\n")


def _figures(row: "Agreement") -> dict[str, str]:
    """Return one column of the agreement table, as text by row title."""
    from judges import Confidence

    digits = len(str(max(map(max, row.confusion))))
    figures = {
        "items": str(row.count),
        "Spearman": _format_estimate(row.spearman),
        "reaches 0.7": "NO" if row.flagged else "yes",
        "Kendall": _format_estimate(row.kendall),
        "weighted kappa": _format_estimate(row.kappa),
        "precision on bad": _format_estimate(row.precision),
        "recall on bad": _format_estimate(row.recall),
        **{f"accuracy if {level}": _format_estimate(row.accuracy.get(level)) for level in Confidence},
        "length bias": _format_estimate(row.length_bias),
        "own-family bias": _format_estimate(row.family_bias),
    }
    for score, counts in enumerate(row.confusion, start=1):
        figures[f"people's {score} as 1-5"] = " ".join(f"{count:{digits}}" for count in counts)
    return figures


def _print_table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for line in lines:
        table.add_row(*line)
    out.print(table, "")


def _format_estimate(estimate: "Estimate | None") -> str:
    return f"{estimate.value:.2f} [{estimate.low:.2f},{estimate.high:.2f}]" if estimate else "-"


def _format_fit(configured: float, fitted: float, judges: dict[str, float]) -> str:
    return f"best judge {max(judges.values()):.2f}, configured weights {configured:.2f}, fitted {fitted:.2f}"


def _format_weights(weights: dict[str, float]) -> str:
    return ", ".join(f"{judge} {weight:.2f}" for judge, weight in weights.items())
