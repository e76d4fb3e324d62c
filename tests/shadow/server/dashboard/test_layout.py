"""What a reader sees of the pages in Chromium: nothing cut off, hidden at a phone's width, or misnamed."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from judges.transcript import Answer
from shadow.alerts.incident import INCIDENTS, Incident, Signal
from tests.shadow.server.dashboard.test_people import store_pairs
from tests.shadow.server.dashboard.world import config_for, fill

PHONE = {"width": 360, "height": 700}
WIDE_TABLE = "|" + " heading |" * 12 + "\n|" + "---|" * 12 + "\n|" + " the same |" * 11 + " $200 |"
_STICKING_OUT = """elements => elements.filter(element => {
  const own = element.getBoundingClientRect(), card = element.closest(".card").getBoundingClientRect();
  return own.width && (own.left < card.left || own.right > card.right);
}).map(element => element.textContent)"""


@pytest.fixture(scope="module")
def site(new_site, tmp_path_factory):
    with new_site(config_for(tmp_path_factory.mktemp("site"), "defective")) as site:
        site.sides = site.run(fill(site.backend, 60))
        when = dict.fromkeys(("since", "fired_at"), datetime.now(UTC)) | {"severity": "error"}
        signal = Signal(kind="rule", metric="cost", expected=0.00105, summary="Cost has risen.", **when)
        incident = Incident(id="cost", title="Cost", about="production", moved=(signal,), **when)
        site.run(INCIDENTS.append(site.backend.store, incident.id, incident))
        answer = Answer(WIDE_TABLE)
        store_pairs(site, replace(answer, text=WIDE_TABLE.replace("200", "900")), [900], against=answer)
        yield site


def test_a_phone_shows_every_figure_of_a_slice_and_the_issues_of_a_pair(site, page):
    page.set_viewport_size(PHONE)
    page.goto(site.at("/comparisons/{defective}"))
    assert page.locator("#slices td").count() >= 5
    assert page.locator("#slices td").evaluate_all(_STICKING_OUT) == []
    assert "Factual error" in page.inner_text("#regressions")


def test_an_incident_names_its_severity_and_keeps_long_axis_labels_in_their_card(site, page):
    page.set_viewport_size(PHONE)
    page.goto(site.at("/incidents/cost"))
    assert page.inner_text("h1 + small").startswith("Error · began")
    assert "$0.00105" in page.locator(".plot text").all_text_contents()
    assert page.locator(".plot text").evaluate_all(_STICKING_OUT) == []


def test_a_jump_shows_both_sides_of_a_difference_at_the_far_end_of_a_wide_table(site, page):
    page.goto(site.at("/pairs/{defective}/s0900"))
    page.get_by_role("button", name="Next difference").click()
    expect(page.locator(".current")).to_have_text(["200", "900"])
    for mark in page.locator(".current").all():
        expect(mark).to_be_in_viewport()


def test_a_pair_whose_candidate_timed_out_marks_its_overall_quality_as_worse(site, page):
    page.goto(site.at("/pairs/{defective}/s0006"))
    expect(page.locator("tr", has_text="Overall quality").locator(".worse")).to_have_text("1.00")
