"""Lists and their downloads where something has gone wrong: a restart, or a store that fails."""

import pytest
import requests

from shadow.server.api import pairs
from stats.store import StoreError
from tests.shadow.server.dashboard.conftest import open_site
from tests.shadow.server.dashboard.world import config_for, fill

SAMPLES = 12


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with open_site(config_for(tmp_path_factory.mktemp("site"), "sound", "defective")) as site:
        site.sides = site.run(fill(site.backend, SAMPLES))
        yield site


def test_after_a_restart_a_list_says_what_it_leaves_out_and_can_show_it(site):
    assert site.post("/candidates/defective/restart", by="Ana", reason="A new index.").ok

    def fetched(path, **query):
        return requests.get(site.at(f"/comparisons/{{defective}}/{path}"), query).text

    assert "earlier pairs do not count" in fetched("pairs")
    assert fetched("pairs.jsonl") == ""
    assert f"{SAMPLES} pairs" in fetched("pairs", discarded="true")
    assert fetched("pairs.jsonl", discarded="true").count("\n") == SAMPLES


def test_a_download_is_whole_across_batches_or_else_breaks_off(site, monkeypatch):
    monkeypatch.setattr(pairs, "MAX_LIMIT", 5)
    monkeypatch.setattr(pairs, "_BATCH", 3)
    address = site.at("/comparisons/{sound}/pairs.jsonl?order=ranked")
    lines = requests.get(address).content.splitlines()
    assert len(lines) == len(set(lines)) == SAMPLES

    find = pairs.find

    async def failing_after_the_first(store, side, filters):
        if filters.cursor:
            raise StoreError("store: away")
        return await find(store, side, filters)

    monkeypatch.setattr(pairs, "find", failing_after_the_first)
    with pytest.raises((requests.exceptions.ChunkedEncodingError, requests.ConnectionError)):
        requests.get(address)


def test_the_choices_are_what_the_answers_have(site):
    for choices in (site.get("/filters"), site.get("/filters", comparison=site.sides["sound"])):
        assert choices["slices"] == ["route=/chat", "tenant=<b>|east", "tenant=north", "tenant=south"]
        assert {"safety", "cost", "latency"} < set(choices["metrics"])
        assert "graded" not in choices["metrics"]


@pytest.mark.parametrize(
    "text", ["я" * 500, "{" * 500, " ".join(map(chr, range(0x4E00, 0x4E00 + 250))), "%s\0"]
)
def test_a_search_for_odd_or_long_text_finds_nothing(site, text):
    assert site.get("/samples", text=text)["pairs"] == []
