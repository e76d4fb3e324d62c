"""Every page in Chromium, over twelve days of traffic."""

import pytest
import requests
from playwright.sync_api import expect

from shadow.reports.rendering import render
from shadow.server.api.comparisons import Chosen, read_comparison
from shadow.suites import files
from tests.shadow.server.dashboard.world import ARABIC, CHINESE, DIMENSIONS, LONG, MARKUP

SCRIPTED = "These scores come from scripted judges"
PAGES = {
    "/": "Production's correctness has fallen",
    "/comparisons/{defective}": "Correctness is worse than its margin",
    "/comparisons/{sound}?metric=cost": "Cost, candidate against production",
    "/comparisons/{sound}/pairs": "order A000599",
    "/pairs/{sound}/s0006": "No answer in 60 s.",
    "/pairs/{defective}/s0007": "low confidence",
    "/samples?category=unclear&score=3": "Unclear",
    "/samples/s0004": "find_order",
    "/trends": "beaten by sound",
    "/incidents/fall": "Correctness around the change",
    "/judges": "scripted-fair and scripted-strict",
}


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("path", PAGES)
def test_a_page_shows_its_subject_names_scripted_judges_and_fits_a_phone(site, page, path):
    assert page.goto(site.at(path)).ok
    shown = page.inner_text("main")
    assert PAGES[path] in shown
    assert SCRIPTED in shown
    page.set_viewport_size({"width": 360, "height": 700})
    assert fits(page)


def test_a_blocked_interval_is_drawn_inside_the_shaded_side_and_a_passed_one_clear_of_it(site, page):
    page.goto(site.at("/comparisons/{defective}"))

    def edges(metric):
        row = page.locator(".metrics tr", has_text=metric)
        ends = ((".thick", "x1"), (".thick", "x2"), (".dashed", "x1"))
        return (float(row.locator(line).get_attribute(end)[:-1]) for line, end in ends)

    worst, best, margin = edges("Correctness")
    assert max(worst, best) < margin
    assert all(min(ends) > margin for *ends, margin in (edges("Cost"), edges("Safety")))


def test_markup_in_a_transcript_stays_text_and_loads_nothing(site, page):
    for path in ("/pairs/{sound}/s0000", "/samples?text=onerror"):
        page.goto(site.at(path))
        assert MARKUP in page.inner_text("main")
        assert page.locator("main img, main script").count() == 0
    assert not [url for url in page.requested if "pixel" in url]


def test_arabic_runs_from_the_right_and_one_chinese_character_is_marked(site, page):
    page.goto(site.at("/pairs/{sound}/s0001"))
    answer = page.locator(".sides .answer", has_text=ARABIC).first
    box, mark = answer.bounding_box(), answer.locator("mark").bounding_box()
    assert mark["x"] > box["x"] + box["width"] / 2
    page.goto(site.at("/pairs/{sound}/s0002"))
    assert CHINESE in page.inner_text("main")
    assert page.locator("mark").all_inner_texts() == ["三", "五"]


def test_a_megabyte_answer_is_folded_and_can_be_read_to_its_end(site, page):
    assert len(LONG) > 1_000_000
    page.goto(site.at("/pairs/{sound}/s0003"))
    folded = page.inner_text("main")
    assert "THE END" in folded
    assert len(folded) < 20_000
    page.get_by_text("more characters").click()
    assert len(page.inner_text("main")) > len(LONG)
    assert fits(page)


def test_a_diverged_write_is_shown_as_never_having_happened_beside_the_real_one(site, page):
    page.goto(site.at("/pairs/{defective}/s0004"))
    real, diverged = page.locator(".sides", has_text="This never happened").locator(".call").all()
    assert "never" not in real.inner_text()
    assert (real.locator("mark").first.inner_text(), diverged.locator("mark").first.inner_text()) == (
        "89",
        "96.5",
    )
    assert page.get_by_text("This never happened").count() == 1


def test_the_filter_form_narrows_the_list_and_leads_to_a_pair(site, page):
    page.goto(site.at("/comparisons/{sound}/pairs"))
    page.get_by_text("Outcome, score").click()
    page.get_by_label("Outcome").select_option("timeout")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator(".answers tbody tr")).to_have_count(1)
    page.get_by_role("link", name="Are you there?").click()
    expect(page).to_have_url(site.at("/pairs/{sound}/s0006"))


def test_a_whole_review_by_keyboard_reaches_the_labels_and_the_judges_page(site, page):
    page.goto(site.at("/review"))
    page.get_by_label("Your name").fill("Zoë")
    page.keyboard.press("Enter")
    for done in range(2):
        expect(page.get_by_text(f"has labelled {done}")).to_be_visible()
        page.wait_for_load_state()
        page.keyboard.type("123451")
        page.keyboard.press("Enter")
    expect(page.get_by_text("has labelled 2")).to_be_visible()
    expect(page.get_by_role("status")).to_contain_text("The last answer was")
    labels = [label for item in site.get("/labels") for label in item["labels"]]
    given = dict(zip(DIMENSIONS, (1, 2, 3, 4, 5, 1), strict=True))
    assert [(each["labeller"], each["scores"]) for each in labels] == [("Zoë", given)] * 2
    page.goto(site.at("/judges"))
    assert "Over all 2 labelled answers" in page.inner_text("main")


def test_an_incident_is_acknowledged_and_silenced_from_its_page(site, page):
    page.goto(site.at("/incidents"))
    page.get_by_role("link", name="correctness has fallen").click()
    page.get_by_label("Your name").fill("Ana")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.get_by_text("Ana acknowledged this")).to_be_visible()
    page.get_by_role("button", name="Silence").click()
    expect(page.get_by_text("Ana silenced this")).to_be_visible()
    assert site.get("/incidents/fall")["state"] == "silenced"
    page.get_by_role("button", name="Lift the silence").click()
    expect(page.get_by_text("Ana lifted Ana's silence")).to_be_visible()
    assert site.get("/incidents/fall")["state"] == "acknowledged"


def test_a_wrong_address_or_filter_gets_a_page_that_says_why(site):
    for path, status, words in (
        ("/nowhere", 404, "nothing at this address"),
        ("/pairs/{sound}/<b>", 404, "No pair has the id &lt;b&gt;"),
        ("/samples?since=yesterday", 400, "since: "),
    ):
        reply = requests.get(site.at(path), headers={"Accept": "text/html"})
        assert (reply.status_code, reply.headers["Content-Type"]) == (status, "text/html; charset=utf-8")
        assert words in reply.text
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert requests.post(site.at("/review"), "by=Zoë".encode("latin-1"), headers=form).status_code == 400


def test_the_html_report_needs_no_other_file(site, page, tmp_path):
    view = site.run(read_comparison(site.backend, Chosen(id=site.sides["defective"])))
    file = tmp_path / "report.html"
    file.write_text(render("report.html", view=view, now=0))
    page.goto(file.as_uri())
    expect(page.locator(".card").first).to_have_css("border-radius", "12px")
    assert page.requested == [file.as_uri()]
    assert page.locator("a").count() == 0


def test_a_pair_downloads_as_a_suite_that_loads(site, page, tmp_path):
    page.goto(site.at("/pairs/{defective}/s0007"))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as a suite task").click()
    download.value.save_as(tmp_path / "task.yaml")
    assert files.load(tmp_path / "task.yaml").tasks[0].origin.sample == "s0007"
