"""A conversation's history is stored once, and reads as if every turn held all of it."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from pydantic_core import to_json

from judges import Answer, Scorecard, Task, Tool, ToolCall, Turn
from shadow.formats.request_options import RequestOptions
from shadow.storage import history, transcripts
from shadow.storage.forgetting import delete_stored_text
from shadow.storage.history import insert_results
from shadow.storage.listing import Filters, find
from shadow.storage.pieces import History
from shadow.storage.request_options import options_row, read_options
from shadow.storage.transcripts import Transcript
from stats import Thread
from stats.store import PRODUCTION, SampleRow
from tests.shadow.live.rig import RIGHT, sample, twin

NOON = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0) - timedelta(days=1)
AWKWARD = 'a},{"turns":[]} [x:--------] \\1 \x00 שלום :0123abcd]'


def said(name, number):
    return f"{name} says {number}. {random.Random(f'{name} {number}').randbytes(150).hex()}"


class Conversation:
    """Turns as an evaluator stores them, for a client that resends its history."""

    def __init__(self, name, turns, *, opening=(), session=True, began=NOON, pause=timedelta(seconds=1)):
        self.tasks, self.options, self.times, self.rows = {}, {}, {}, {}
        for number in range(turns):
            key, at = f"{name}{number:03}", began + number * pause
            # A placeholder's code, and often the system prompt, differ in each sample.
            messages = [Turn("system", f"It is {at}. Write to [email:{number:08x}]."), *opening]
            messages.append(Turn("user", f"I am [email:{number:08x}], [card:{number + 1:08x}]. {AWKWARD}"))
            messages.append(Turn("assistant", "", (ToolCall("look", [{"role": 1e300}, {"turns": []}]),)))
            messages += [Turn("user", said(name, earlier)) for earlier in range(number + 1)]
            self.times[key], self.tasks[key] = at, Task(tuple(messages), (Tool("look", '"turns":[]'),))
            body = {"messages": [{"content": message.text} for message in messages]}
            self.options[key] = RequestOptions("POST", "/agui", body=body, whole=True)
            named = {"session": name} if session else {"thread": Thread("", "alike", "", "", 3).encode()}
            self.rows[key] = [
                SampleRow(at, key, outcome="answered", **named),
                options_row(self.options[key], at, key, days=3650),
                *Transcript(self.tasks[key], Answer("Noted."), Scorecard()).rows(at, key, PRODUCTION),
            ]

    async def store(self, store, keys=None):
        await insert_results(store, [row for key in keys or self.rows for row in self.rows[key]])

    async def readable(self, store):
        """Names the turns that can be read, each of which must be whole."""
        wanted = [(at, key) for key, at in self.times.items()]
        tasks = {key: found.task for (key, _), found in (await transcripts.read(store, wanted)).items()}
        options = await read_options(store, wanted)
        assert tasks == {key: self.tasks[key] for key in tasks}
        assert {key: options[key] for key in tasks} == {key: self.options[key] for key in tasks}
        return sorted(tasks)


async def all_text(store):
    query = " UNION ALL ".join(
        ("SELECT text FROM pieces", "SELECT task FROM transcripts", "SELECT envelope FROM envelopes")
    )
    return "".join(*await store.columns(query))


@pytest.fixture
def store(live):
    return live.store


async def test_every_turn_reads_whole_and_is_found_by_its_history_which_is_stored_once(store, monkeypatch):
    monkeypatch.setattr(history, "_KEYS_PER_QUERY", 150)
    kim = Conversation("kim", 120)
    keys = list(kim.rows)
    for batch in (keys[60:], keys[:60], keys[-3:]):
        await kim.store(store, batch)
    assert await kim.readable(store) == keys
    assert (await all_text(store)).count(said("kim", 50)) == 2  # In the task, and in the request.
    for text, expected in (
        (said("kim", 50).upper(), keys[50:]),
        ("kim says 118.", keys[118:]),
        ("role", keys),
        ("I am [email:00000032], [card:00000033]", keys[50:51]),
    ):
        found = await find(store, PRODUCTION, Filters(text=text, limit=200))
        assert sorted(key.sample for key in found.keys) == expected
    assert not (await find(store, PRODUCTION, Filters(text="tool_call_id"))).keys


@pytest.mark.parametrize("kept", [slice(None), slice(-100, None)])
def test_a_turn_adds_few_ids_whether_or_not_its_client_drops_old_messages(kept):
    messages = [text for number in range(400) for text in (f"Question {number}", "Noted.")]
    for day in range(1, 6):
        history, pieces = History("kim", datetime(2026, 1, day, tzinfo=UTC)), {}
        references = [history.cut(messages[:end][kept], pieces) for end in range(8, 801, 8)]
        ids = sum(len(one.pieces) for one in references) + sum(len(one.members) for one in pieces.values())
        assert ids < 130 * len(references)


@pytest.mark.parametrize("session", [True, False])
async def test_forgetting_takes_all_of_one_conversation_and_nothing_of_another(store, session, tmp_path):
    opening = [Turn("user", said("example", number)) for number in range(60)]
    kim, lee = (Conversation(name, 40, opening=opening, session=session) for name in ("kim", "lee"))
    await kim.store(store)
    await lee.store(store)
    await delete_stored_text(store, [*kim.rows, "lee010", "lee039"])
    assert await kim.readable(store) == []
    assert await lee.readable(store) == [key for key in lee.rows if key not in ("lee010", "lee039")]
    left = await all_text(store)
    assert "kim says" not in left
    assert "lee says 39." not in left
    assert not await store.columns("SELECT name FROM system.parts WHERE table = 'pieces' AND NOT active")


async def test_a_turn_that_is_stored_while_its_history_is_being_forgotten_stays_whole(store, monkeypatch):
    opening = [Turn("user", said("example", number)) for number in range(60)]
    kim, lee = (Conversation(name, 1, opening=opening, session=False) for name in ("kim", "lee"))
    await kim.store(store)
    execute = store.execute

    async def store_lee_first(statement, **parameters):
        monkeypatch.setattr(store, "execute", execute)
        await lee.store(store)
        await execute(statement, **parameters)

    monkeypatch.setattr(store, "execute", store_lee_first)
    await delete_stored_text(store, ["kim000"])
    assert await lee.readable(store) == ["lee000"]
    assert "kim says" not in await all_text(store)


async def test_history_lasts_as_long_as_the_last_turn_that_needs_it_and_at_most_a_day_more(store):
    opening = [Turn("user", said("example", number)) for number in range(10)]
    limit = datetime.now(UTC) - timedelta(days=store.settings.transcript_days)
    ended = Conversation("ended", 3, opening=opening, began=limit - timedelta(days=1, minutes=1))
    began = limit - timedelta(days=3) + timedelta(minutes=10)
    lasting = Conversation("lasting", 5, opening=opening, began=began, pause=timedelta(days=1))
    await ended.store(store)
    await lasting.store(store)
    await store.apply_retention()
    await store.execute("OPTIMIZE TABLE pieces FINAL")
    assert await lasting.readable(store) == ["lasting003", "lasting004"]
    assert not await store.columns("SELECT id FROM pieces WHERE position(text, 'ended says')")


async def test_lowering_the_retention_reaches_requests_that_were_stored_under_a_higher_one(store):
    old = Conversation("old", 1, began=NOON - timedelta(days=store.settings.transcript_days))
    await old.store(store)
    assert await read_options(store, [(at, key) for key, at in old.times.items()]) == {}
    await store.apply_retention()
    await store.execute("OPTIMIZE TABLE envelopes FINAL")
    assert not await store.columns("SELECT sample FROM envelopes")


@pytest.mark.parametrize("session", [True, False])
async def test_forgetting_reaches_history_that_has_outlived_its_turns(store, session):
    opening = [Turn("user", said("example", number)) for number in range(60)]
    kim, lee = (Conversation(name, 3, opening=opening, session=session) for name in ("kim", "lee"))
    await kim.store(store)
    await lee.store(store)
    for table in ("transcripts", "envelopes"):
        await store.execute(
            f"ALTER TABLE {table} DELETE WHERE sample LIKE 'kim%' SETTINGS mutations_sync = 2"
        )
    await delete_stored_text(store, list(kim.rows))
    assert "kim says" not in await all_text(store)
    assert await lee.readable(store) == list(lee.rows)


@pytest.mark.parametrize("session", [None, "a" * 32])
async def test_the_evaluator_shares_redacted_history_with_or_without_a_session(live, session):
    await live.start({"twin": twin})
    messages, samples = [], []
    for number in range(8):
        question = f"Write to kim@example.com about order {number}. " + "It has not come. " * 150
        samples.append(sample(question, history=tuple(messages), session=session))
        messages += [{"role": "user", "content": question}, {"role": "assistant", "content": RIGHT}]
    sent = await live.send(samples)
    assert (await all_text(live.store)).count("about order 1.") == 1
    last = (datetime.fromtimestamp(sent[-1].captured_at, UTC).replace(microsecond=0), sent[-1].id)
    (found,) = (await transcripts.read(live.store, [last, (datetime.now(UTC), "")])).values()
    assert len(found.task.turns) == 15
    assert len({turn.text.split()[2] for turn in found.task.turns[::2]}) == 1
    assert b"[email:--" not in to_json(found.task)
