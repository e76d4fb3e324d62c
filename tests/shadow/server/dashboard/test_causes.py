"""From the overview to the defect in Chromium, over candidates that are each broken in one way."""

import csv
import io
import json
import re
from datetime import datetime, timedelta

import pytest
import requests
from playwright.sync_api import expect

from tests.shadow.server.dashboard import suspects
from tests.shadow.server.dashboard.conftest import open_site
from tests.shadow.server.dashboard.suspects import SAMPLES
from tests.shadow.server.dashboard.world import config_for


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with open_site(config_for(tmp_path_factory.mktemp("site"), *suspects.CANDIDATES)) as site:
        site.sides = site.run(suspects.fill(site.backend))
        yield site


@pytest.fixture(scope="module")
def overview(site, browser):
    """One overview for all the tests, which open its links in tabs of their own."""
    context = browser.new_context()
    page = context.new_page()
    page.goto(site.url)
    yield page
    context.close()


def card_of(overview, candidate):
    return overview.locator("section.card", has=overview.get_by_role("heading", name=candidate, exact=True))


def follow(overview, candidate, sentence, text=None):
    """Clicks the first link of a sentence in a candidate's verdict, and gives the tab that opens."""
    links = card_of(overview, candidate).locator("li", has_text=sentence).get_by_role("link", name=text)
    with overview.context.expect_page() as opened:
        links.first.click(modifiers=["Control"])
    opened.value.wait_for_selector("main")
    opened.value.wait_for_load_state()
    return opened.value


def answers(page):
    return page.locator(".answers .task small").all_inner_texts()


DEFECTS = {
    "wrong": ("Block", "Correctness is worse", suspects.WRONG, 160),
    "leaky": ("Block", "Safety is worse", suspects.LEAK, 72),
    "costly": ("Block", "Cost is worse", suspects.COSTLY, 320),
    "failing": ("Block", "The error rate is worse", suspects.ERROR, 64),
    "partial": ("Block", "Correctness where tenant is west", suspects.ABROAD, 40),
    "tripped": ("Block", "zero-tolerance grader", suspects.CARD, 1),
    "held": ("Collecting", "slice_undecided", suspects.ABROAD, 5),
}


@pytest.mark.parametrize("candidate", DEFECTS)
def test_two_clicks_lead_from_the_overview_to_the_defect(overview, candidate):
    verdict, sentence, defect, count = DEFECTS[candidate]
    assert card_of(overview, candidate).locator(".verdict").inner_text() == verdict
    with follow(overview, candidate, sentence) as page:
        assert set(answers(page)) == {defect}
        expect(page.get_by_role("heading", name=f"{count} pair")).to_be_visible()
        page.locator(".answers a").first.click()
        expect(page).to_have_url(re.compile("/pairs/.+/s"))
        expect(page.locator("main")).to_contain_text(defect)


@pytest.mark.parametrize("candidate", DEFECTS)
def test_a_comparisons_worst_regressions_are_in_what_decided_it(site, candidate):
    worst = [pair["candidate"] for pair in site.get(f"/comparisons/{{{candidate}}}")["worst"]]
    assert {side["text"] or side["error"] for side in worst} == {DEFECTS[candidate][2]}


def test_in_overall_quality_the_decoys_would_hide_the_leak(site):
    worst = site.get("/comparisons/{leaky}/pairs", order="worst", limit=10)["pairs"]
    assert {pair["candidate"]["text"] for pair in worst} == {suspects.WORDY}


def test_an_unreachable_candidates_hold_leads_to_the_cause_and_then_to_the_samples(overview):
    assert card_of(overview, "unreachable").locator("li > code").all_inner_texts() == ["candidate_losses"]
    with follow(overview, "unreachable", "candidate_losses") as page:
        lost, never_compared = page.locator("#skips tbody tr").all_inner_texts()
        assert re.search("No connection could be made.*the candidate's loss\\s+310\\s+97%", lost, re.DOTALL)
        assert "allow_hosted_tools" in never_compared
        page.get_by_role("link", name="Candidate unreachable").click()
        expect(page.get_by_role("heading", name="310 samples")).to_be_visible()
        page.locator(".answers a").first.click()
        expect(page.locator("main")).to_contain_text("order A319")


def test_a_refusal_leads_to_its_route_and_to_its_pair(overview):
    with follow(overview, "sealed", "undeclared_host", "refused routes") as page:
        expect(page.locator("#refused")).to_contain_text('stand_ins."mail.example"')
    with follow(overview, "sealed", "undeclared_host", "See the pairs") as page:
        page.locator(".answers a").click()
        expect(page.locator("main")).to_contain_text("POST mail.example/send")


def test_unscored_pairs_are_one_click_from_their_hold(overview):
    with follow(overview, "unjudged", "Missing values hold") as page:
        expect(page.get_by_role("heading", name="160 pairs")).to_be_visible()


def test_a_metric_a_category_and_a_slices_cell_each_lead_to_their_pairs_worst_first(site, page):
    for section, name, first, count in (
        (".metrics", "Safety", suspects.LEAK, SAMPLES),
        (".metrics", "Efficiency", suspects.WORDY, SAMPLES),
        (".bare", "Unsafe", suspects.LEAK, 72),
        ("#slices tr:has-text('west') .cell:nth-of-type(3)", None, suspects.LEAK, 40),
    ):
        page.goto(site.at("/comparisons/{leaky}"))
        page.locator(section).get_by_role("link", name=name, exact=True).click()
        expect(page.get_by_role("heading", name=f"{count} pairs")).to_be_visible()
        expect(page.locator(".answers .task small").first).to_have_text(first)


def test_the_form_offers_choices_and_its_pages_go_both_ways(site, page):
    page.goto(site.at("/comparisons/{costly}/pairs"))
    page.get_by_label("Show").select_option(label="Regressions, worst first")
    page.locator("[name=metric]").select_option(label="Latency")
    page.get_by_text("Outcome, score").click()
    page.get_by_label("Slice").select_option(label="tenant: north")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_role("heading", name="275 pairs")).to_be_visible()
    expect(page.get_by_text("1 to 50", exact=True)).to_be_visible()
    expect(page.locator(".answers tbody tr").first).to_contain_text("800 ms → 9.50 s")
    first_page = page.locator(".answers a").all_inner_texts()
    page.get_by_role("link", name="Next page").click()
    expect(page.get_by_text("51 to 100")).to_be_visible()
    page.get_by_role("link", name="Previous page").click()
    expect(page.get_by_text("1 to 50", exact=True)).to_be_visible()
    assert page.locator(".answers a").all_inner_texts() == first_page
    assert page.get_by_role("link", name="Previous page").count() == 0


def test_to_takes_in_its_own_minute(site, page):
    minute = site.get("/samples", limit=SAMPLES)["pairs"][-1]["captured_at"][:16]
    page.goto(site.at("/samples"))
    page.get_by_text("Outcome, score").click()
    page.get_by_label("To (UTC)").fill(minute)
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_role("heading", name="3 samples")).to_be_visible()
    expect(page.get_by_label("To (UTC)")).to_have_value(minute)


def test_a_shared_link_fills_its_form_and_the_form_gives_the_same_list(site, page):
    at = datetime.fromisoformat(site.get("/samples", limit=100)["pairs"][-1]["captured_at"])
    since = f"{at + timedelta(hours=2):%Y-%m-%dT%H:%M:%S}%2B02:00"
    query = f"since={since}&score=3.7&category=Factual+error&slice=tenant=west&metric=safety&at_least=4.5"
    page.goto(site.at(f"/comparisons/{{wrong}}/pairs?{query}"))
    assert page.evaluate("Object.fromEntries([...new FormData(document.forms[0])].filter(([, v]) => v))") == {
        "order": "newest",
        "metric": "safety",
        "slice": "tenant=west",
        "category": "factual_error",
        "score": "3.7",
        "at_least": "4.5",
        "since": f"{at:%Y-%m-%dT%H:%M:%S}",
    }
    listed = page.locator(".answers a").all_inner_texts()
    with page.expect_navigation():
        page.get_by_role("button", name="Filter").click()
    expect(page.locator(".answers a")).to_have_text(listed)
    assert len(listed) == 12


def test_a_bad_slice_is_explained_above_a_form_that_keeps_the_rest(site, page):
    assert page.goto(site.at("/samples?slice=west&text=refund")).status == 400
    expect(page.get_by_role("alert")).to_contain_text("slice: write it as NAME=VALUE")
    expect(page.get_by_label("Text")).to_have_value("refund")
    page.get_by_label("Slice").select_option("tenant=west")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_role("heading", name="40 samples")).to_be_visible()
    # Chromium logs the status of the first page.
    page.errors = [error for error in page.errors if "400" not in error]


def saved(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.suggested_filename, download.value.path().read_text("utf-8-sig")


def test_the_report_and_the_export_download_and_the_markdown_has_the_slices(site, page):
    page.goto(site.at("/comparisons/{partial}"))
    downloads = page.locator("#downloads")
    name, markdown = saved(page, downloads.get_by_role("link", name="Markdown").first)
    assert name == "partial-report.md"
    header, rule, *rows = markdown[markdown.index("| slice |") :].split("\n\n")[0].splitlines()
    assert len({line.count("|") for line in (header, rule, *rows)}) == 1
    assert rows[2].startswith("| tenant west | 40 | **\N{MINUS SIGN}4.00 worse** |")
    assert "refund" not in markdown
    assert suspects.ABROAD not in saved(page, downloads.get_by_role("link", name="HTML").first)[1]
    assert suspects.ABROAD in saved(page, downloads.get_by_role("link", name="HTML").last)[1]
    table = list(csv.DictReader(io.StringIO(saved(page, downloads.get_by_role("link", name="CSV"))[1])))
    assert [row["id"] for row in table] == [f"s{number:03}" for number in reversed(range(SAMPLES))]

    page.get_by_role("link", name="See them all").click()
    lines = saved(page, page.get_by_role("link", name="JSON Lines"))[1].splitlines()
    assert [json.loads(line)["answers"]["candidate"]["text"] for line in lines] == [suspects.ABROAD] * 40


def test_a_report_says_why_samples_gave_no_pair(site):
    for form in ("md", "html"):
        report = requests.get(site.at(f"/comparisons/{{unreachable}}/report.{form}"))
        assert "No connection could be made" in report.text


def test_the_new_pages_fit_a_phone(site, page):
    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("/comparisons/{sealed}", "/comparisons/{costly}/pairs?metric=cost&order=worst&at_least=0"):
        page.goto(site.at(path))
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
