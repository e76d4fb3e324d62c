"""Every hold leads somewhere, and every skip has its words."""

import re

import pytest

from sampler import Drop
from shadow.core.skip_causes import explain
from shadow.core.skips import SkipReason
from shadow.gate.report import Report
from shadow.reports.leads import leads_of
from shadow.reports.verdict_view import Reason
from stats import Decision, Subject, subject_of_block
from tests.absent import ROOT

SOURCES = [*(ROOT / "stats").glob("*.py"), *(ROOT / "shadow" / "gate").rglob("*.py")]
CODES = {code for source in SOURCES for code in re.findall(r'Hold\(\s*"(\w+)"', source.read_text())}
SUBJECTS = (
    Subject("got_worse", "safety", "route=/a b", since=86_400),
    Subject("slice_undecided", "correctness", "tenant=north"),
    Subject("slice_not_covered", slice="tenant=south"),
)
REPORT = Report(Decision.COLLECTING, candidate="next", comparison="c1", subjects=SUBJECTS)


def addresses(code):
    return [lead.address for lead in leads_of(REPORT, Reason("", code))]


def test_every_hold_leads_somewhere():
    assert len(CODES) > 20
    # A block's own sentences lead to its pairs, and a version that is not compared has none.
    assert {code for code in CODES - {"blocked", "not_compared"} if not addresses(code)} == set()


def test_a_hold_on_a_slice_or_a_period_leads_to_just_those_answers():
    assert addresses("got_worse") == [
        "/comparisons/c1/pairs?order=worst&metric=safety&slice=route%3D%2Fa+b&since=1970-01-02T00%3A00%3A00%2B00%3A00"
    ]
    assert addresses("slice_not_covered") == ["/samples?slice=tenant%3Dsouth"]


@pytest.mark.parametrize(
    ("block", "subject"),
    [
        ("cost", Subject("blocked", "cost")),
        ("people:safety", Subject("blocked", "safety")),
        ("grader:no where", Subject("blocked", "hard_fail", grader="no where")),
        ("success where topic is what is x=1", Subject("blocked", "success", "topic=what is x=1")),
    ],
)
def test_a_block_names_its_pairs(block, subject):
    assert subject_of_block(block) == subject


def test_every_reason_for_a_skip_is_explained():
    assert [reason for reason in (*SkipReason, *Drop) if not explain(reason)] == []
