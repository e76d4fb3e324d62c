"""Log files are recognised by their content, and their samples come in a fair order."""

import gzip
import json
import random
from dataclasses import dataclass, replace

import pytest

from sampler import Salt
from shadow.config import Config
from shadow.core.errors import UserError
from shadow.sources.log_files import records
from shadow.sources.log_files.log import Log
from shadow.storage.log_index import open_log_index
from tests.shadow.logs.files import KINDS, Call, batch, calls, exchange, observation, write


@dataclass
class Read:
    log: Log
    units: list

    @property
    def questions(self):
        return [[case.task.turns[-1].text for case in unit] for unit in self.units]

    @property
    def skips(self):
        return {reason: skipped.count for reason, skipped in self.log.skipped.items()}


def read(*paths, limit=1000, **sections):
    with open_log_index() as index:
        log = Log(index, Config(prices={"m": {"input": 1, "output": 1}}, **sections), Salt("salt"))
        log.read(paths)
        return Read(log, [[log.case(placed) for placed in unit] for unit in log.units(limit)])


@pytest.mark.parametrize("kind", KINDS)
def test_a_repeat_counts_once_and_a_broken_line_is_a_counted_skip(tmp_path, kind):
    path = write(tmp_path / "log", KINDS[kind](calls(5)) * 2)
    path.write_bytes(b'{"cut": \n' + path.read_bytes() + b'{"cut": \n"\xff"\n' + b"[" * 10_000 + b"\n{}\n")
    found = read(path)
    assert sorted(found.questions) == [[f"Order {number}?"] for number in range(5)]
    # Where lines are batches, the long broken one is as large as 14 spans.
    assert found.skips == {"unreadable_request": 16 if kind == "otlp" else 3, "unknown_format": 1}
    assert found.log.skipped["unreadable_request"].first.startswith("log, line 1: it is not JSON")


@pytest.mark.parametrize(
    "save",
    [
        lambda items: json.dumps(items).encode(),
        lambda items: json.dumps(items, indent=2).encode(),
        lambda items: json.dumps({"data": items, "meta": {}}, indent=2).encode(),
        lambda items: f"{json.dumps(items[:2])}\n{json.dumps(items[2:])}".encode(),
        lambda items: "\r\n\r\n".join(map(json.dumps, items)).encode("utf-8-sig"),
        lambda items: gzip.compress("\n".join(map(json.dumps, items)).encode()),
    ],
)
@pytest.mark.parametrize("chunk", [100, 2**20])
def test_however_it_was_saved_a_file_gives_the_same_samples(tmp_path, monkeypatch, save, chunk):
    monkeypatch.setattr(records, "_CHUNK", chunk)
    items = KINDS["langfuse"](calls(5))
    (tmp_path / "saved").write_bytes(save(items))
    assert read(tmp_path / "saved").questions == read(write(tmp_path / "plain", items)).questions


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "records no call"),
        (b"id,input\n1,hello\n", "line 1: it is not JSON"),
        (b'{"level": "info"}', "not an exchange"),
        ("{}".encode("utf-16"), "Save it as UTF-8"),
        (gzip.compress(b"{}\n" * 100, mtime=0)[:-9], "cut short"),
        (json.dumps(list(map(exchange, calls(3))))[:-20].encode(), "item 3 is not JSON"),
        (json.dumps(batch(calls(1))[0]).encode(), "Give the input file, the output file"),
    ],
)
def test_a_file_with_nothing_to_replay_says_why(tmp_path, content, message):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "log")


def test_a_line_past_the_limit_is_skipped_and_the_next_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_CHUNK", 100)
    monkeypatch.setattr(records, "MAX_RECORD", 1000)
    found = read(write(tmp_path / "log", [exchange(Call("Long" * 1000)), exchange(Call("Short?"))]))
    assert (found.questions, found.skips) == ([["Short?"]], {"unreadable_request": 1})


@pytest.mark.parametrize("kind", KINDS)
def test_conversations_stay_whole_and_their_order_does_not_depend_on_the_files(tmp_path, kind):
    traffic = []
    for first in calls(20):
        traffic += [
            first,
            first.then(f"{first.question} Why?"),
            first.then(f"{first.question} Why?").then("Bye."),
        ]
    in_order = read(write(tmp_path / "log", KINDS[kind](traffic))).questions
    random.Random(0).shuffle(traffic)
    assert read(write(tmp_path / "log", KINDS[kind](traffic))).questions == in_order
    assert in_order == [[first, f"{first} Why?", "Bye."] for first, *_ in in_order]
    assert [unit[0] for unit in in_order] != [call.question for call in calls(20)]
    assert read(tmp_path / "log", limit=10).questions == in_order[:3]


def test_a_session_is_one_unit_until_it_falls_idle(tmp_path):
    lines = [exchange(Call(f"Order {at}?", at)) for at in (100, 200, 90_000)]
    for line in lines:
        line["request"]["headers"] = {"X-Chat": "ana"}
    found = read(write(tmp_path / "log", lines), sampling={"session_header": "X-Chat"})
    assert sorted(found.questions) == [["Order 100?", "Order 200?"], ["Order 90000?"]]


def test_a_batch_is_joined_across_files_and_never_by_guessing(tmp_path):
    lines = batch(calls(4))
    other_batch = {**lines[0], "body": Call("Another?").body}
    expired = {**lines[4], "response": None, "error": {"code": "batch_expired"}}
    found = read(
        write(tmp_path / "out", [expired, *lines[6:]]), write(tmp_path / "in", [*lines[:4], other_batch])
    )
    assert found.questions == [["Order 1?"]]
    assert found.skips == {"unreadable_request": 2, "production_unavailable": 1}


def test_a_langfuse_generation_is_rebuilt_without_options_that_nobody_sent(tmp_path):
    call, tools = Call("Order 1?"), [{"type": "function", "function": {"name": "find"}}]
    from_the_api = {
        "id": "a",
        "traceId": "t",
        "type": "GENERATION",
        "startTime": "2026-01-01T00:00:00Z",
        "model": "m",
        "modelParameters": {"temperature": "0.2", "max_tokens": "Infinity", "top_p": 1, "api_base": "x"},
        "input": {"messages": call.messages, "tools": tools},
        "output": '{"ships": "Friday"}',
        "usageDetails": {"input": 5, "input_cached_tokens": 15, "output": 4},
    }
    others = [
        observation(replace(call, at=1)) | {"input": [{"role": "user", "parts": [{"text": "Hi"}]}]},
        observation(replace(call, at=2)) | {"type": "SPAN"},
        observation(replace(call, at=3)) | {"input": None},
    ]
    found = read(write(tmp_path / "log", [from_the_api, *others]))
    [[case]] = found.units
    assert json.loads(case.request.body) == call.body | {"temperature": 0.2, "tools": tools}
    assert (case.production.text, case.production.input_tokens) == ('{"ships": "Friday"}', 20)
    assert found.skips == {"unknown_format": 1, "other_call": 1, "unreadable_request": 1}
