"""What both engines promise."""

import inspect
from dataclasses import astuple, fields, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from shadow.storage.events import Journal
from shadow.storage.queries import sql
from shadow.storage.series import SeriesReader
from shadow.storage.spend import comparison_spend, spent_on
from stats.conversations import Linker
from stats.settings import GateSettings
from stats.store import rows
from stats.store.client import open_store
from stats.store.engine import StoreBusy, StoreError
from stats.store.rows import PairRow, TranscriptRow, moment
from stats.store.settings import StoreSettings
from tests.waiting import free_port

NOW = datetime.now(UTC).replace(microsecond=123_000)
ALWAYS = (moment(0), NOW + timedelta(days=1))
HOSTILE = "'); DROP TABLE pairs; -- \\ {x:String} %s \n\t\x00 שלום 你好"


def read_pairs(store, *arguments, limit):
    return SeriesReader(store, Linker(GateSettings())).pairs(*arguments, limit)


@pytest.fixture(params=["embedded", "server"])
def opening(request, tmp_path):
    url = request.getfixturevalue("store_url") if request.param == "server" else None
    return lambda **options: open_store(StoreSettings(url=url, **options), tmp_path)


async def raw(store, query):
    return await store._call(lambda client: client.query(query).result_rows)


async def test_migrations_add_up_to_the_row_records(opening):
    records = [each for _, each in inspect.getmembers(rows, inspect.isclass) if hasattr(each, "table")]
    async with opening() as store:
        columns = await raw(
            store,
            "SELECT table, groupArray(name) FROM system.columns "
            "WHERE database = currentDatabase() AND default_kind = '' GROUP BY table",
        )
    tables = {table: set(names) for table, names in columns}
    assert len(records) >= 10
    for record in records:
        assert tables[record.table] == {each.name for each in fields(record)}


async def test_a_redelivered_pair_counts_once_and_unknown_stays_unknown(opening):
    first = PairRow("c", NOW, "a", production_metrics={"cost": 0.0}, candidate_metrics={"safety": 5.0})
    second = replace(first, sample="b", production_metrics={}, slices={"tenant": HOSTILE})
    async with opening() as store:
        await store.insert([first, second])
        await store.insert([first])
    async with opening() as store:
        pairs = await read_pairs(store, "c", *ALWAYS, limit=10)
        nothing = await read_pairs(store, HOSTILE, *ALWAYS, limit=10)
        before = await read_pairs(store, "c", moment(0), NOW, limit=10)
    np.testing.assert_array_equal(pairs.production["cost"], [0.0, np.nan])
    assert pairs.captured_at.tolist() == [NOW.timestamp()] * 2
    assert pairs.slices["tenant"].tolist() == ["", HOSTILE]
    assert len(nothing) == len(before) == 0


async def test_a_value_stays_with_its_name_and_its_pair_whatever_else_a_pair_reports(opening):
    reported = [
        {"cost": 0.1, "characters": 80.0, "safety": 5.0},
        {},
        {"safety": 4.0, "cost": 0.2},
        {"cost": None, "characters": 90.0, "safety": 3.0},
        {},
        {HOSTILE: 1.0},
    ]
    async with opening() as store:
        await store.insert(PairRow("c", NOW, str(n), candidate_metrics=m) for n, m in enumerate(reported))
        pairs = await read_pairs(store, "c", *ALWAYS, limit=10)
    assert list(pairs.candidate) == ["cost", "safety", HOSTILE]
    for name, column in pairs.candidate.items():
        np.testing.assert_array_equal(column, np.array([each.get(name) for each in reported], float))
    assert pairs.production == pairs.slices == {}


async def test_stored_pairs_cost_what_they_cost_in_memory(opening):
    metrics = [
        {"cost": 0.5, "judge_calls": 2, "judge_cost": 0.25},
        {"cost": 1, "control:error": 0, "control:cost": 2, "judge_calls": 3},
        {"error": 1},
        {},
    ]
    pairs = [PairRow("c", NOW, str(place), candidate_metrics=each) for place, each in enumerate(metrics)]
    async with opening() as store:
        await store.insert(pairs)
        spent = await comparison_spend(store, "c", moment(0))
    assert spent == spent_on(pairs)
    assert astuple(spent) == (5, 0.25, 5, 3.5, 4)


async def test_transcripts_expire_and_scores_stay(opening):
    old = NOW - timedelta(days=8)
    fresh = TranscriptRow(NOW, "new", "production", HOSTILE, "x" * 9_000_000, "{}")
    window = {"since": ALWAYS[0], "until": ALWAYS[1], "samples": ["old", "new"], "sides": ["production"]}
    async with opening(transcript_days=7) as store:
        await store.insert(
            [fresh, TranscriptRow(old, "old", "production", "", "", ""), PairRow("c", old, "old")]
        )
        assert await store.fetch(TranscriptRow, sql("transcripts"), days=7, **window) == [fresh]
        await store.apply_retention()
        await store._call(lambda client: client.command("OPTIMIZE TABLE transcripts FINAL"))
        assert await raw(store, "SELECT sample FROM transcripts") == [("new",)]
        assert len(await read_pairs(store, "c", *ALWAYS, limit=10)) == 1


async def test_a_server_is_asked_for_sequentially_consistent_reads(store_url, tmp_path):
    async with open_store(StoreSettings(url=store_url), tmp_path) as store:
        sent = await store._call(lambda client: client.get_client_setting("select_sequential_consistency"))
        assert sent == 1


async def test_a_journal_keeps_every_event_in_order(opening):
    journal = Journal("count", int)
    async with opening() as store:
        for subject, event in [(HOSTILE, 1), (HOSTILE, 2), ("other", 3)]:
            await journal.append(store, subject, event)
        assert await journal.about(store, HOSTILE) == [1, 2]
        assert await journal.latest(store) == {"other": 3, HOSTILE: 2}


async def test_a_store_of_a_later_release_is_refused(opening):
    async with opening() as store:
        await store._call(lambda client: client.command("INSERT INTO migrations (number) VALUES (9999)"))
    async with opening() as store:
        with pytest.raises(StoreError, match="later release"):
            await store.check()


async def test_the_embedded_store_opens_in_one_place_at_a_time(tmp_path):
    async with open_store(StoreSettings(), tmp_path):
        with pytest.raises(StoreBusy, match="another Shadow process"):
            async with open_store(StoreSettings(), tmp_path):
                pass


async def test_an_absent_server_is_named_without_its_password(tmp_path, monkeypatch):
    monkeypatch.setenv("SHADOW_STORE_PASSWORD", "hunter2")
    url = f"http://127.0.0.1:{free_port()}/shadow"
    async with open_store(StoreSettings(url=url), tmp_path) as store:
        with pytest.raises(StoreError, match=url) as error:
            await store.check()
    assert "hunter2" not in str(error.value)
