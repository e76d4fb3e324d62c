"""Rebuilds the history that `previous_response_id` stands for, so that any provider can be sent it."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import replace

from pydantic import JsonValue

from shadow.candidates.case import Case
from shadow.candidates.replay_rules import with_json_body
from shadow.conversations.case import MAX_SIZE, MAX_TURNS, SkippedCase, began_earlier, not_kept, parts_of
from shadow.conversations.dialects.dialect import Exchange
from shadow.conversations.entries import ChainStart, Entry, Link
from shadow.conversations.journal import Journal
from shadow.conversations.resent import KeptInputs, prefix_digests
from shadow.core.skips import Skip
from shadow.formats import openai_responses
from shadow.formats.values import Object, objects, string


async def follow(case: Case, exchange: Exchange, journal: Journal, inputs: KeptInputs) -> Case:
    """Records a Responses exchange, and returns its case with any history in place of the reference to it."""
    previous = string(exchange.body.get("previous_response_id"))
    if not previous:
        await _record_whole(case, exchange, journal, inputs)
        return case
    first, links = await _chain(previous, journal)
    try:
        history = _history(previous, links)
    except Skip as skip:
        if links and (link := _link(case, exchange)):
            await journal.add(_key(link.response), replace(link, items=None))
        return SkippedCase(**parts_of(case), skip=skip, is_harmless=True)
    if link := _link(case, exchange):
        await _extend(first, link, journal)
    return await asyncio.to_thread(_rebuilt, case, exchange.body, history)


async def _record_whole(case: Case, exchange: Exchange, journal: Journal, inputs: KeptInputs) -> None:
    """Records a request that holds its whole history, less any part that the journal has already."""
    response, items = _continuable_response(case, exchange), _input(exchange.body)
    if not response:
        return
    digests = await asyncio.to_thread(prefix_digests, items)
    earlier = inputs.add(case, digests, response, len(items))
    added = json.dumps([*items[earlier.items if earlier else 0 :], *_output(exchange)])
    if earlier:
        await _extend(earlier.first, Link(case.id, response, earlier.response, added, earlier.items), journal)
    else:
        await journal.add(_key(response), Link(case.id, response, "", added))


async def _extend(first: str, link: Link, journal: Journal) -> None:
    await asyncio.gather(
        journal.add(_key(first), link), journal.add(_key(link.response), ChainStart(link.sample, first))
    )


def _key(response: str) -> str:
    return f"responses {response}"


def _link(case: Case, exchange: Exchange) -> Link | None:
    """Returns None for a response that no request can continue."""
    response = _continuable_response(case, exchange)
    if not response:
        return None
    items = [*_input(exchange.body), *_output(exchange)]
    return Link(case.id, response, string(exchange.body.get("previous_response_id")), json.dumps(items))


def _continuable_response(case: Case, exchange: Exchange) -> str | None:
    if exchange.body.get("store") is False or exchange.body.get("conversation"):
        return None
    return case.production.response_id if case.production else None


def _output(exchange: Exchange) -> Sequence[JsonValue]:
    return openai_responses.output_items(exchange.events)


def _input(body: Object) -> Sequence[JsonValue]:
    given = body.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)


async def _chain(response: str, journal: Journal) -> tuple[str, dict[str, Link]]:
    """Returns the id of the chain's first response, under which all of its links are kept, and those."""
    entries: Sequence[Entry] = await journal.read(_key(response))
    start = next((entry for entry in entries if isinstance(entry, ChainStart)), None)
    if start:
        entries = await journal.read(_key(start.response))
    links = {entry.response: entry for entry in entries if isinstance(entry, Link)}
    return start.response if start else response, links


def _history(response: str, links: dict[str, Link]) -> list[Link]:
    """Returns the link of each response up to this one, oldest first. Raises Skip."""
    if not links:
        raise began_earlier()
    history: list[Link] = []
    size = 0
    while response:
        link = links.get(response)
        if link is None or link.items is None or len(links) >= MAX_TURNS:
            raise not_kept()
        history.append(link)
        size += len(link.items)
        if size > MAX_SIZE or len(history) > len(links):
            raise not_kept()
        response = link.previous
    return history[::-1]


def _rebuilt(case: Case, body: Object, history: Sequence[Link]) -> Case:
    assert case.request is not None
    earlier: list[JsonValue] = []
    for link in history:
        assert link.items is not None
        if link.resent is not None:
            del earlier[link.resent :]
        earlier += json.loads(link.items)
    whole = {**body, "input": [*earlier, *_input(body)], "store": False}
    del whole["previous_response_id"]
    return replace(case, request=with_json_body(case.request, whole), task=openai_responses.task(whole))
