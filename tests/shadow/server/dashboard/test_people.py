"""Comparisons that people gate, through the store, the API and the pages. Every label here is scripted."""

import time
from dataclasses import replace
from random import Random

import pytest
import requests
from playwright.sync_api import expect

from judges import Answer, Outcome, Task, Turn
from shadow.candidates.case import Labels
from shadow.config import Config
from shadow.core.errors import UserError
from shadow.evaluation.results import Evaluation, ScoredPair
from shadow.gate.comparisons import define_comparison
from shadow.labels import pair_review
from shadow.server.guard import Access, Guard
from shadow.storage.forgetting import delete_stored_text
from shadow.storage.transcripts import Transcript
from shadow.worker.rows import candidate_rows, production_rows
from stats import DEFAULT_MARGINS, GateSettings
from stats.store import HeartbeatRow, PairRow, moment
from tests.shadow.server.dashboard.world import card, config_for

RIGHT, ALSO_RIGHT, WRONG = "The refund is $89.", "You will get $89 back.", "The refund is $12."


def gated(folder, name, **people):
    margins = dict.fromkeys(DEFAULT_MARGINS, False) | {"correctness": 1}
    gate = GateSettings(margins=margins, people={"margins": {"correctness": 1}, **people})
    return config_for(folder, name).model_copy(update={"gate": gate})


def store_pairs(site, answer, numbers=range(300), against=None):
    """Stores pairs in which the scripted judges give everything a 5. With no answer, the pairs are lost."""
    backend, now = site.backend, time.time()
    comparison = define_comparison(backend.config, backend.panel, backend.config.candidates[0], "v1")
    site.sides = {comparison.candidate: comparison.id}
    site.start = getattr(site, "start", round(now) - 1000)
    rows = [
        comparison.row(),
        HeartbeatRow("boot", 0, 1, "proxy", moment(now), moment(now), 0, 0, 0, {}, "v1"),
    ]
    for number in numbers:
        labels = Labels(f"s{number:04}", site.start + number / 1000, "")
        if answer is None:
            rows.append(
                PairRow(comparison.id, moment(labels.captured_at), labels.id, "candidate_unreachable")
            )
            continue
        task = Task((Turn("user", f"What is my refund for order {number}?"),))
        production = Transcript(task, against or Answer(RIGHT, model="old-model"), card(5, Random(0)))
        candidate = replace(production, answer=replace(answer, model="new-model"))
        pair = ScoredPair(production, candidate, identical=answer.text == RIGHT)
        evaluation = Evaluation(labels, production, {comparison.candidate: pair})
        rows += [*production_rows(evaluation), *candidate_rows(evaluation, site.sides)]
    site.run(backend.store.insert(sorted(rows, key=lambda row: row.table)))


def score(text):
    return 1 if WRONG in text else 5


def next_pair(site, by="Ana"):
    return site.get("/review/pairs", by=by)["item"]


def label(site, item, by="Ana"):
    answered = [letter for letter in "ab" if item[letter]["outcome"] == "answered"]
    scores = {letter: {"correctness": score(item[letter]["text"])} for letter in answered}
    return site.post("/review/pairs", by=by, ticket=item["ticket"], **scores)


def sample_of(item):
    return f"s{int(item['task']['turns'][0]['text'].split()[-1][:-1]):04}"


def verdict(site):
    """The verdict as it stands, and not as it was cached."""
    site.run(site.backend.gates.refresh())
    return site.get("/candidates/next/gate")


def counts(site, *names):
    people = verdict(site)["people"]
    return tuple(people[name] for name in names)


@pytest.fixture
def open_site(new_site, tmp_path):
    with new_site(gated(tmp_path, "next")) as site:
        yield site


def test_scripted_labels_by_keyboard_promote_a_twin_with_one_corrected_on_the_way(open_site, page):
    site = open_site
    store_pairs(site, Answer(ALSO_RIGHT))
    page.goto(site.url)
    expect(page.get_by_text("This verdict rests on people: 0 labelled pairs.")).to_be_visible()
    page.get_by_role("link", name="Label drawn pairs").click()
    page.get_by_label("Your name").fill("A script")
    page.keyboard.press("Enter")

    def type_label(keys):
        page.wait_for_url("**ticket=*")
        with page.expect_navigation():
            page.keyboard.type(keys + "\n")

    # A slip gives the new answer a 1. Back shows that same pair, and the next one has nothing ticked.
    slip = "15" if ALSO_RIGHT in page.get_by_label("Answer A").inner_text() else "51"
    task = page.locator(".turn").inner_text()
    type_label(slip)
    assert verdict(site)["people"]["metrics"]["correctness"]["difference"] == -4
    page.go_back()
    expect(page.locator(".turn")).to_have_text(task, use_inner_text=True)
    expect(page.locator(":checked")).to_have_count(2)
    page.go_forward()
    expect(page.locator(":checked")).to_have_count(0)
    with page.expect_navigation():
        page.keyboard.press("c")
    expect(page.get_by_text("Saving again corrects")).to_be_visible()
    type_label("55")
    assert verdict(site)["people"]["metrics"]["correctness"]["difference"] == 0

    while "ticket=" in page.url:
        # On a busy machine the verdict is cached, and the page would ask for more labels than it needs.
        verdict(site)
        type_label("55")
    page.get_by_role("link", name="See the verdict").click()
    expect(page.locator(".verdict")).to_have_text("Promote")
    expect(page.get_by_text("labelled pairs, 1 corrected")).to_be_visible()
    assert 10 < counts(site, "labels")[0] < 30


def test_a_saboteur_that_fools_the_judges_is_blocked_blind_and_only_by_drawn_labels(open_site):
    site = open_site
    store_pairs(site, Answer(WRONG))
    items = [f"s{number:04}:{side}" for number in range(300) for side in ("production", site.sides["next"])]
    praise = [{"item": item, "labeller": "Bo", "scores": {"correctness": 5}} for item in items]
    assert site.post("/labels", labels=praise).ok
    assert [hold["code"] for hold in verdict(site)["holds"]] == ["labels"]
    assert counts(site, "labels", "draws") == (0, 0)

    wrong_first = []
    while item := next_pair(site):
        reply = requests.get(site.at("/review/pairs"), {"by": "Ana"})
        shown = (reply.url + reply.text + str(item)).lower()
        telling = ("production", "candidate", "-model", site.sides["next"], sample_of(item))
        assert [word for word in telling if word in shown] == []
        verdict(site)
        wrong_first.append(item["a"]["text"] == WRONG)
        assert label(site, item).json() == {"accepted": 1}
    assert set(wrong_first) == {True, False}
    blocked = verdict(site)
    assert (blocked["verdict"], blocked["rests_on"]) == ("block", "people")

    assert site.post("/candidates/next/restart", by="Ana", reason="Fixed.").ok
    assert counts(site, "labels", "draws") == (0, 0)
    assert next_pair(site) is None


def test_draws_keep_their_order_through_reviewers_late_pairs_and_a_new_server(
    new_site, tmp_path, monkeypatch
):
    with new_site(gated(tmp_path, "next")) as site:
        store_pairs(site, Answer(WRONG), range(100, 150))
        first, second = next_pair(site, "Ana"), next_pair(site, "Bo")
        assert first != second
        label(site, second, "Bo")
        assert counts(site, "draws", "unread") == (0, 1)
        assert label(site, second, "Ana").status_code == 409
        assert (
            "b: score correctness"
            in site.post("/review/pairs", by="Ana", ticket=first["ticket"], a={"correctness": 3}).text
        )
        store_pairs(site, Answer(WRONG), range(100))
    with new_site(gated(tmp_path, "next")) as site:
        assert next_pair(site, "ANA") == first
        site.post("/review/pairs/skip", by="Ana", ticket=first["ticket"])
        third = next_pair(site, "Ana")
        assert third != first
        assert next_pair(site, "Bo") == first
        monkeypatch.setattr(pair_review, "_LEASE_SECONDS", 0)
        assert next_pair(site, "Cy") == first
        label(site, first, "Cy")
        assert counts(site, "draws", "unread", "missing") == (2, 0, 0)


def test_a_pair_that_was_seen_and_never_labelled_counts_at_worst_and_an_unseen_one_is_left_out(
    new_site, tmp_path
):
    with new_site(gated(tmp_path, "next", deadline=0.001)) as site:
        store_pairs(site, Answer(ALSO_RIGHT), range(50))
        abandoned = next_pair(site)
        assert counts(site, "draws", "missing") == (1, 1)
        label(site, abandoned)
        assert counts(site, "draws", "missing") == (1, 0)

        seen = next_pair(site)
        site.run(delete_stored_text(site.backend.store, [f"s{number:04}" for number in range(50)]))
        assert next_pair(site) is None
        assert label(site, seen).status_code == 404
        store_pairs(site, Answer(ALSO_RIGHT), range(50, 55))
        verdict(site)
        label(site, next_pair(site))
        assert counts(site, "draws", "labels", "missing") == (3, 2, 1)


def test_lost_failed_and_identical_answers_keep_their_places(open_site):
    site = open_site
    store_pairs(site, None, range(5))
    assert next_pair(site) is None
    assert counts(site, "draws", "missing") == (1, 1)
    store_pairs(site, Answer(ALSO_RIGHT), range(5))
    label(site, next_pair(site))
    assert counts(site, "draws", "missing") == (1, 0)

    store_pairs(site, Answer("", Outcome.TIMEOUT), range(5, 10))
    verdict(site)
    failed = next_pair(site)
    assert "nothing to score" in requests.get(site.at("/review/pairs"), {"by": "Ana"}).text
    assert label(site, failed).ok
    assert verdict(site)["people"]["metrics"]["correctness"]["difference"] == -2

    store_pairs(site, Answer(RIGHT), range(10, 30))
    verdict(site)
    assert next_pair(site) is None
    assert counts(site, "draws", "labels", "missing") == (6, 2, 0)


@pytest.mark.parametrize(("path", "keys"), [("/review?by=Ana", "45"), ("/review?by=Ana&needs=any", "123451")])
def test_a_label_outlives_an_expired_sign_in(new_site, tmp_path, page, path, keys):
    with new_site(gated(tmp_path, "next"), Guard({Access.FULL: "main-token"})) as site:
        store_pairs(site, Answer(ALSO_RIGHT), range(10))

        def sign_in(token):
            page.get_by_label("Token").fill(token)
            with page.expect_navigation():
                page.keyboard.press("Enter")

        page.goto(site.at(path))
        sign_in("main-token")
        page.context.clear_cookies()
        page.keyboard.type(keys + "\n")
        sign_in("a slip")
        sign_in("main-token")
        with page.expect_navigation():
            page.keyboard.press("c")
        assert "".join(box.get_attribute("value") for box in page.locator(":checked").all()) == keys
        page.errors[:] = [error for error in page.errors if "401" not in error]


def test_a_margin_on_a_dimension_that_the_rubric_lacks_is_refused():
    with pytest.raises(UserError, match="the rubric has no charm"):
        Config(gate={"people": {"margins": {"charm": 0.3}}}).build_panel()
