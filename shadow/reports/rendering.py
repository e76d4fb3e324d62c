"""Renders the templates, and holds the filters with which they write numbers and times."""

import re
from datetime import date, datetime
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from judges import Outcome, Task
from shadow.core.skip_causes import explain
from shadow.gate.report import SCRIPTED_WARNING
from shadow.reports import call_alignment, charts, ledger, version_chart
from shadow.reports.addresses import link
from shadow.reports.escaping import markdown_text
from shadow.reports.leads import leads_of
from shadow.reports.marking import marked_against
from shadow.reports.pair_figures import heading, pair_figures
from shadow.reports.side_by_side import layouts
from shadow.reports.suite_tables import of_run
from shadow.reports.verdict_view import VerdictView, with_holds
from shadow.storage.spend import total
from stats import words

_COMMAND = re.compile(r"`(shadow [^`]+)`")


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(**values)


def static(name: str) -> str:
    """Returns the text of a file in the package's `static` folder."""
    return files("shadow.reports").joinpath("static", name).read_text("utf-8")


def question(task: Task) -> str:
    """Returns what the user said last."""
    return next((turn.text for turn in reversed(task.turns) if turn.role == "user"), "")


def _change(value: float, metric: str = "score") -> str:
    return words.change(value, metric).replace("-", "\N{MINUS SIGN}")


def _when(at: datetime | float) -> str:
    return words.moment(at.timestamp() if isinstance(at, datetime) else at)


def _day(day: date) -> str:
    return f"{day.day} {day:%b}"


_templates = Environment(
    loader=PackageLoader("shadow.reports"),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(
    alignment=call_alignment,
    charts=charts,
    explain_skip=explain,
    leads_of=leads_of,
    ledger=ledger,
    marked_against=marked_against,
    side_by_side=layouts,
    link=link,
    pair_figures=pair_figures,
    SCRIPTED_WARNING=SCRIPTED_WARNING,
    VerdictView=VerdictView,
    with_holds=with_holds,
    static=static,
    total=total,
    version_chart=version_chart,
    outcomes=list(Outcome),
    suite_tables=of_run,
)
_templates.filters.update(
    amount=words.figure,
    candidate=words.candidate,
    change=_change,
    commas=lambda number: words.UNKNOWN if number is None else f"{number:,}",
    around_commands=_COMMAND.split,
    counted=words.counted,
    day=_day,
    duration=words.duration,
    heading=heading,
    markdown=markdown_text,
    percent=words.percent,
    question=question,
    seconds=datetime.timestamp,
    title_of=words.title,
    when=_when,
    words=words.label,
)
