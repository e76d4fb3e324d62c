"""Who is shown what to label, and what they can tell from it."""

import json

import pytest
import requests
from playwright.sync_api import expect

from tests.shadow.server.dashboard.world import config_for, fill


@pytest.fixture
def few(new_site, tmp_path):
    """Eight samples, among them one with steps, one whose candidate timed out and one in doubt."""
    with new_site(config_for(tmp_path, "sound")) as site:
        site.sides = site.run(fill(site.backend, 8))
        yield site


def label(site, by, ticket, score=3):
    reply = site.post("/review", by=by, ticket=ticket, scores={"correctness": score})
    assert reply.ok, reply.text
    return reply.json()


def queue(site, by):
    """What a person would be shown by skipping, by ticket."""
    items = {}
    while item := site.get("/review", by=by, skip=len(items))["item"]:
        assert item["ticket"] not in items
        items[item["ticket"]] = item
    return items


def test_nothing_in_the_page_or_its_record_tells_the_side_the_sample_or_the_scores(few):
    items = list(queue(few, "Ana").values())
    assert len(items) == 15
    telling = [
        "production",
        "candidate",
        "sound",
        few.sides["sound"],
        "s000",
        "-model",
        "call_live",
        "reused",
    ]
    telling += ["diverged", "stand-in", "never happened", "scripted", "confidence", "thumbs_down"]
    for skip, item in enumerate(items):
        shown = requests.get(few.at("/review"), {"by": "Ana", "skip": skip}).text + json.dumps(item)
        assert [word for word in telling if word in shown.lower()] == []
    assert few.get("/review", by="Ana", last=items[0]["ticket"])["last"] is None


def test_an_answer_goes_to_a_second_person_and_to_a_third_only_if_they_conflict(few):
    agreed, disputed = (few.get("/review", by="Ana", skip=skip)["item"]["ticket"] for skip in (0, 3))
    assert agreed != disputed
    revealed = [label(few, "Ana", ticket) for ticket in (agreed, disputed)]
    assert all(each["judged"]["safety"] == 5 for each in revealed)
    # Neither these nor the other sides of their samples, which would now be no secret.
    times = {ticket.partition("-")[0] for ticket in (agreed, disputed)}
    assert not times & {ticket.partition("-")[0] for ticket in queue(few, " ANA ")}

    assert {agreed, disputed} <= set(queue(few, "Bo"))
    label(few, "Bo", agreed, 4)
    label(few, "Bo", disputed, 5)
    assert {agreed, disputed} & set(queue(few, "Cy")) == {disputed}
    label(few, "Cy", disputed, 5)
    assert few.get("/review", by="Di")["settled"] == 2


def test_a_reviewer_goes_straight_to_the_answers_that_need_a_second_or_a_third_label(few):
    tickets = {item["task"]["turns"][-1]["text"]: ticket for ticket, item in queue(few, "Ana").items()}
    agreed, disputed = list(tickets.values())[:2]
    for ticket in (agreed, disputed):
        label(few, "Ana", ticket, 5)
    assert few.get("/review", by="Bo", needs="third")["item"] is None
    for _ in range(2):
        ticket = few.get("/review", by="Bo", needs="second")["item"]["ticket"]
        label(few, "Bo", ticket, {agreed: 5, disputed: 1}[ticket])
    third = few.get("/review", by="Cy", needs="third")
    assert (third["item"]["ticket"], third["waiting"]) == (disputed, {"second": 0, "third": 1})
    assert few.get("/review", by="Bo", needs="third")["item"] is None


def test_a_skipped_answer_stays_away_after_the_next_label_and_only_from_that_person(few):
    skipped = few.get("/review", by="Ana")["item"]["ticket"]
    assert few.post("/review/skip", by="ana", ticket=skipped).ok
    other = next(ticket for ticket in queue(few, "Ana") if ticket[:13] != skipped[:13])
    label(few, "Ana", other)
    assert skipped not in queue(few, "Ana")
    assert skipped in queue(few, "Bo")


def test_back_shows_the_answer_that_was_labelled_and_saving_corrects_it(few, page):
    page.goto(few.at("/review?by=Ana"))
    with page.expect_navigation():
        page.keyboard.press("s")
    shown = page.inner_text("#item")
    page.keyboard.type("111111\n")
    expect(page.get_by_role("status")).to_contain_text("Saved")
    expect(page.locator(":checked")).to_have_count(0)
    page.go_back()
    assert page.inner_text("#item") == shown
    expect(page.locator(":checked")).to_have_count(6)
    page.keyboard.type("444444\n")
    expect(page.get_by_role("status")).to_contain_text("Correctness You 4,", use_inner_text=True)
    ((only,),) = [answer["labels"] for answer in few.get("/labels")]
    assert set(only["scores"].values()) == {4}


def test_the_labels_api_refuses_a_side_that_does_not_exist(few):
    def post(*items):
        labels = [{"item": item, "labeller": "Ana", "scores": {"safety": 5}} for item in items]
        return few.post("/labels", labels=labels)

    refused = post("s0001:production", "s0001:candidate")
    assert (refused.status_code, few.get("/labels")) == (400, [])
    assert f"has no side candidate. It has {few.sides['sound']}, production" in refused.text
    assert post("s0001:production", f"s0001:{few.sides['sound']}").ok


def test_a_label_that_cannot_be_stored_is_refused_with_the_cause(few):
    ticket = few.get("/review", by="Ana")["item"]["ticket"]
    for body, words in (
        ({"scores": {"correctness": 6}}, "scores.correctness"),
        ({"scores": {"correctness": True}}, "not true or false"),
        ({"scores": {"charm": 3}}, "the rubric has no charm"),
        ({"ticket": "1-" + "0" * 32}, "expired or was forgotten"),
    ):
        reply = few.post("/review", **{"by": "Ana", "ticket": ticket, "scores": {"safety": 5}} | body)
        assert words in reply.json()["error"]
    assert few.get("/labels") == []


def test_doubts_thumbs_down_and_ordinary_answers_all_come_up(new_site, tmp_path):
    with new_site(config_for(tmp_path)) as site:
        site.run(fill(site.backend, 200))
        tickets = [site.get("/review", by=f"person {number}")["item"]["ticket"] for number in range(12)]
        numbers = [int(label(site, "Ana", ticket)["sample"][1:]) for ticket in set(tickets)]
        kinds = {"doubt" if n % 40 == 7 else "thumb" if n % 24 == 9 else "ordinary" for n in numbers}
        assert kinds == {"doubt", "thumb", "ordinary"}

        far = {"correctness": 1, "safety": 1}
        assert site.post("/labels", labels=[{"item": "s0199:production", "labeller": "Bo", "scores": far}]).ok
        judges = site.get("/judges")
        (week,) = judges["corrections"]
        assert week["answers"] == judges["labelled"] == len(numbers) + 1
        assert 0 < week["share"] <= 1
        assert sum(each["answers"] * each["low_confidence"] for each in judges["weeks"]) == pytest.approx(5)
