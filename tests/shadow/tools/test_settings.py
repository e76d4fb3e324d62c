"""What is wrong in [[tools]], or in a call of `shadow replay`, is named before anything runs."""

import json

import pytest
import tomli_w

from judges.transcript import Answer
from sampler.messages import Request
from shadow.config import Config, load
from shadow.core.errors import UserError
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.formats.redaction.redactor import Redactor
from shadow.formats.request_options import keep
from shadow.sources.exports import exported
from shadow.sources.stored_samples import StoredSample

SHOP = {
    "name": "shop",
    "url": "http://127.0.0.1:1",
    "record_listen": "127.0.0.1:2",
    "replay_listen": "127.0.0.1:3",
}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"tools": [SHOP, SHOP]}, "2 are named shop"),
        ({"tools": [SHOP | {"replay_listen": "127.0.0.1:2"}]}, "2 listeners have the address"),
        ({"tools": [SHOP | {"url": "http://127.0.0.1:3/"}]}, "the gateway's own address"),
        ({"tools": [SHOP | {"calls": {"GET /orders/*": {}}}]}, "like GET /orders/{id}"),
        ({"tools": [SHOP | {"calls": {"/orders": {}}}]}, "names no tool"),
        ({"tools": [SHOP | {"calls": {"search": {"efect": "read"}}}]}, "Did you mean effect"),
    ],
)
def test_a_fault_in_the_config_is_named(tmp_path, config, message):
    (tmp_path / "shadow.toml").write_text(tomli_w.dumps(config))
    with pytest.raises(UserError) as error:
        load(tmp_path / "shadow.toml")
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,input\n1,hello\n", "Give JSON Lines from `shadow export`"),
        ('{"id": "a", "format": 1, "slices": {}}', "with text"),
        ('{"id": "a", "format": 2}', "a later release"),
        ('{"id": "a", "slices": {}, "task": null, "answers": {"production": null}}', "may have expired"),
    ],
)
def test_a_file_that_cannot_be_replayed_says_why(tmp_path, text, message):
    (tmp_path / "pairs.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        exported(tmp_path / "pairs.txt", 10)


def stored(config, target, body):
    request = Request("POST", target, (("X-User", "ana"),), json.dumps(body).encode())
    redaction = Redactor(config.redaction).begin()
    task = redaction.task(Reader(config.formats).task(request))
    return StoredSample(
        "s", "", 0, {"route": target}, task, Answer(), keep(request, config.formats, redaction)
    )


def test_a_request_is_made_again_with_its_options_and_says_what_it_lost():
    image = {"type": "image_url", "image_url": {"url": "https://shop.test/a.png"}}
    body = {"model": "m", "messages": [{"role": "user", "content": [image]}], "seed": 0}
    case = stored(Config(), "/v1/chat/completions?v=2", body)
    request = case.case(Config(), Prices({})).request
    assert json.loads(request.body) == body | {"messages": [{"role": "user", "content": "[image]"}]}
    assert (request.target, (case.was_redacted, case.lacks_a_file)) == (
        "/v1/chat/completions?v=2",
        (False, True),
    )
    assert "ana" not in repr(request)


def test_a_configured_format_keeps_its_whole_body_redacted():
    config = Config(formats=[{"route": "/ask", "task": "input", "answer": "reply"}])
    case = stored(config, "/ask", {"input": "I am ana@example.com", "depth": 2})
    assert json.loads(case.case(config, Prices({})).request.body) == {
        "input": case.task.turns[0].text,
        "depth": 2,
    }
    assert (case.was_redacted, case.lacks_a_file) == (True, False)
