"""The records behind the pages, held to what the pairs themselves say."""

import re
from collections import Counter
from statistics import fmean

import pytest
import requests
from jsonschema import Draft202012Validator

from shadow.server.app import ENDPOINTS
from shadow.storage import listing
from tests.absent import ROOT
from tests.shadow.server.dashboard.world import SAMPLES

PAIRS = "/comparisons/{defective}/pairs"


@pytest.fixture(scope="module")
def pairs(site):
    return site.get(PAIRS, limit=10_000)["pairs"]


def walk(site, path, **query):
    pages = [site.get(path, **query)]
    while pages[-1]["next"]:
        pages.append(site.get(path, **query, cursor=pages[-1]["next"]))
    return [pair["id"] for page in pages for pair in page["pairs"]]


def shortfall(pair):
    return round(pair["production"]["quality"] - pair["candidate"]["quality"], 2)


def test_cursors_lead_through_every_pair_once_in_either_order(site, pairs):
    newest_first = [f"s{number:04}" for number in reversed(range(SAMPLES))]
    assert walk(site, "/candidates/defective/pairs", limit=250) == newest_first
    assert walk(site, "/samples", limit=300) == newest_first
    worst_first = sorted((pair for pair in pairs if shortfall(pair) > 0), key=shortfall, reverse=True)
    assert walk(site, PAIRS, order="worst", limit=100) == [pair["id"] for pair in worst_first]


@pytest.mark.parametrize(
    ("query", "keeps"),
    [
        ({"outcome": "timeout"}, lambda pair: pair["candidate"]["outcome"] == "timeout"),
        ({"score": 2}, lambda pair: pair["candidate"]["quality"] <= 2),
        ({"slice": "tenant=<b>|east"}, lambda pair: pair["slices"]["tenant"] == "<b>|east"),
        ({"category": "unclear"}, lambda pair: "unclear" in pair["candidate"]["issues"]),
        ({"text": "HEAD TORCH"}, lambda pair: "head torch" in pair["task"]["turns"][-1]["text"]),
        ({"text": "五天"}, lambda pair: pair["id"] == "s0002"),
        ({"text": 'src="/pixel'}, lambda pair: pair["id"] == "s0000"),
        ({"text": "read_policy"}, lambda pair: pair["id"] == "s0004"),
        # Arguments as a page spells them, in an order in which they were not stored, and a tool's result.
        ({"text": '{"amount": 89, "id": "A4"}'}, lambda pair: pair["id"] == "s0004"),
        ({"text": '"amount": 96.5'}, lambda pair: pair["id"] == "s0004"),
        ({"text": '"price": 89.0}'}, lambda pair: pair["id"] == "s0004"),
        ({"text": "。"}, lambda pair: pair["id"] == "s0002"),
        ({"at_least": 3.5, "at_most": 4.5}, lambda pair: 3.5 <= pair["candidate"]["quality"] <= 4.5),
        ({"category": "Factual error"}, lambda pair: "factual_error" in pair["candidate"]["issues"]),
        (
            {"metric": "correctness", "at_least": 3, "at_most": 4},
            lambda pair: 3 <= pair["candidate"]["scores"]["correctness"] <= 4,
        ),
    ],
)
def test_a_filter_keeps_exactly_the_pairs_that_match(site, pairs, query, keeps):
    expected = [pair["id"] for pair in pairs if keeps(pair)]
    assert 0 < len(expected) < SAMPLES
    assert walk(site, PAIRS, limit=1000, **query) == expected


def test_a_span_of_time_includes_both_its_ends(site, pairs):
    span = {"since": pairs[12]["captured_at"].removesuffix("Z"), "until": pairs[10]["captured_at"]}
    assert walk(site, PAIRS, **span) == [pair["id"] for pair in pairs[10:13]]


def test_a_search_finds_no_json_key_and_is_not_read_as_sql(site):
    assert walk(site, PAIRS, text="stand_in") == walk(site, PAIRS, text='"amount": 89, "id": "tent"') == []
    assert walk(site, PAIRS, text="input_tokens") == walk(site, PAIRS, text="' OR 1 = 1 -- \\") == []


def test_a_search_stops_at_its_limit_and_its_cursor_goes_on(site, monkeypatch):
    whole = walk(site, PAIRS, text="tent", limit=1000)
    monkeypatch.setattr(listing, "SEARCHED", 500)
    first = site.get(PAIRS, text="tent", limit=1000)
    assert first["searched_to"]
    assert len(first["pairs"]) < len(whole)
    assert walk(site, PAIRS, text="tent", limit=1000) == whole


def test_a_search_among_regressions_keeps_to_them_worst_first(site, monkeypatch):
    regressions = site.get(PAIRS, order="worst", limit=1000)["pairs"]
    expected = [pair["id"] for pair in regressions if "head torch" in pair["task"]["turns"][-1]["text"]]
    assert walk(site, PAIRS, order="worst", text="head torch", limit=30) == expected
    monkeypatch.setattr(listing, "SEARCHED", 700)
    assert sorted(walk(site, PAIRS, order="worst", text="head torch", limit=10)) == sorted(expected)


@pytest.mark.parametrize("order", ["newest", "ranked"])
def test_previous_retraces_next_and_each_page_knows_its_place(site, order):
    def page(cursor):
        return site.get(PAIRS, order=order, slice="tenant=north", limit=70, count=True, cursor=cursor)

    first = page(None)
    second = page(first["next"])
    third = page(second["next"])
    assert (first["previous"], third["next"], third["count"]) == (None, None, {"total": 200, "before": 140})
    assert page(third["previous"]) == second
    assert page(second["previous"]) == first


def test_less_is_better_in_an_amount_and_samples_rank_alone(site):
    def total(path, **query):
        return site.get(path, count=True, limit=1, **query)["count"]["total"]

    assert [total(PAIRS, metric="cost", order=order) for order in ("worst", "best")] == [0, SAMPLES]
    longest = site.get(PAIRS, metric="characters", order="worst", limit=1)["pairs"]
    assert longest[0]["id"] == "s0003"
    best = site.get("/samples", metric="correctness", order="best", limit=SAMPLES)["pairs"]
    scores = [pair["production"]["scores"]["correctness"] for pair in best]
    assert scores == sorted(scores, reverse=True)
    assert total("/samples", metric="correctness", order="worst") == SAMPLES - scores.count(5)


@pytest.mark.parametrize(
    "query", ["cursor=x", "at_most=inf", "limit=0", "score=nan", "slice=north", "outcome=fine", "since=soon"]
)
def test_a_bad_filter_is_refused_by_name(site, query):
    reply = requests.get(site.at(f"/api/v1/samples?{query}"))
    assert (reply.status_code, reply.json()["error"].partition(":")[0]) == (400, query.partition("=")[0])


def test_win_rates_and_the_weeks_issues_add_up_from_the_pairs(site, pairs):
    view = site.get("/comparisons/{defective}")
    worse = sum(shortfall(pair) > 0 for pair in pairs)
    assert view["tally"] == {"better": 0, "same": SAMPLES - worse, "worse": worse}
    assert view["history"][-1]["interval"] == view["report"]["metrics"][view["metric"]]["interval"]
    for side in ("production", "candidate"):
        counts = Counter(issue for pair in pairs for issue in pair[side]["issues"])
        shares = {each["category"]: each[side] for each in view["issues"]}
        assert shares == pytest.approx({name: count / len(pairs) for name, count in counts.items()})


def test_trends_add_up_from_productions_answers(site, pairs):
    trends = site.get("/trends")
    day = trends["quality"][10]
    scores = sorted(p["production"]["quality"] for p in pairs if p["captured_at"][:10] == day["at"][:10])
    assert (day["answers"], day["mean"]) == (len(scores), pytest.approx(fmean(scores)))
    assert (day["p50"], day["p99"]) == pytest.approx((scores[(len(scores) - 1) // 2], scores[-1]), abs=0.01)
    issues = sum((Counter(week["issues"]) for week in trends["issues"]), Counter())
    assert issues == Counter(issue for pair in pairs for issue in pair["production"]["issues"])
    down = Counter(p["production"]["scores"]["user_preference"] for p in pairs if int(p["id"][1:]) % 24 == 9)
    assert {each["score"]: each["down"] for each in trends["thumbs"] if each["down"]} == down


def test_an_incidents_course_shows_the_fall(site):
    view = site.get("/incidents/fall/evidence")
    before, after = (
        [m["value"] for m in view["course"] if (m["at"] > view["signal"]["since"]) is late]
        for late in (False, True)
    )
    assert fmean(before) > fmean(after) + 0.7
    assert [pair["id"] for pair in view["examples"]] == [
        each["sample"] for each in view["incident"]["examples"]
    ]


def test_replies_fit_the_openapi_document(site):
    document = site.get("/openapi.json")
    values = {"name": "sound", "comparison": "{sound}", "sample": "s0004"}
    checked = 0
    for path, operations in document["paths"].items():
        if "get" not in operations or ("{id}" in path and not re.search("/(comparisons|incidents)/", path)):
            continue
        # This site has no gate on people's labels, and so no pair to draw.
        if path.endswith("/review/pairs"):
            continue
        names = {each["name"] for each in operations["get"].get("parameters", []) if each["in"] == "path"}
        assert names == set(re.findall(r"{(\w+)}", path))
        filled = path.removeprefix("/api/v1").format(
            **values, id="fall" if "incidents" in path else "{sound}"
        )
        schema = operations["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        validator = Draft202012Validator({**schema, "components": document["components"]})
        validator.validate(site.get(filled, by="Ana", limit=3))
        checked += 1
    assert checked >= 20


def test_the_manual_lists_every_route():
    manual = (ROOT / "docs" / "api.md").read_text()
    assert [e.path for e in ENDPOINTS if f"`{e.method} {e.path.removeprefix('/api/v1')}`" not in manual] == []
