from . import report
from .agreements import Agreement, Item, agreement
from .estimates import Estimate
from .labels import Gold, Label, resolve
from .pairwise import Contest
from .report import Report

__all__ = [
    "Agreement",
    "Contest",
    "Estimate",
    "Gold",
    "Item",
    "Label",
    "Report",
    "agreement",
    "report",
    "resolve",
]
