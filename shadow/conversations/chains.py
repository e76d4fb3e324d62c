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
from shadow.core.skips import Skip
from shadow.formats import openai_responses
from shadow.formats.values import Object, objects, string


async def follow(case: Case, exchange: Exchange, journal: Journal) -> Case:
    """Records a Responses exchange, and returns its case with any history in place of the reference to it."""
    previous = string(exchange.body.get("previous_response_id"))
    if not previous:
        if link := _link(case, exchange):
            await journal.add(_key(link.response), link)
        return case
    first, links = await _chain(previous, journal)
    try:
        history = _history(previous, links)
    except Skip as skip:
        if links and (link := _link(case, exchange)):
            await journal.add(_key(link.response), replace(link, items=None))
        return SkippedCase(**parts_of(case), skip=skip, is_harmless=True)
    if link := _link(case, exchange):
        await asyncio.gather(
            journal.add(_key(first), link), journal.add(_key(link.response), ChainStart(case.id, first))
        )
    return await asyncio.to_thread(_rebuilt, case, exchange.body, history)


def _key(response: str) -> str:
    return f"responses {response}"


def _link(case: Case, exchange: Exchange) -> Link | None:
    """Returns None for a response that no request can continue."""
    body = exchange.body
    response = case.production.response_id if case.production else None
    if not response or body.get("store") is False or body.get("conversation"):
        return None
    items = [*_input(body), *openai_responses.output_items(exchange.events)]
    return Link(case.id, response, string(body.get("previous_response_id")), json.dumps(items))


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


def _history(response: str, links: dict[str, Link]) -> list[str]:
    """Returns the items of each response up to this one, oldest first. Raises Skip."""
    if not links:
        raise began_earlier()
    history: list[str] = []
    size = 0
    while response:
        link = links.get(response)
        if link is None or link.items is None or len(links) >= MAX_TURNS:
            raise not_kept()
        history.append(link.items)
        size += len(link.items)
        if size > MAX_SIZE or len(history) > len(links):
            raise not_kept()
        response = link.previous
    return history[::-1]


def _rebuilt(case: Case, body: Object, history: Sequence[str]) -> Case:
    assert case.request is not None
    earlier = [item for items in history for item in json.loads(items)]
    whole = {**body, "input": [*earlier, *_input(body)], "store": False}
    del whole["previous_response_id"]
    return replace(case, request=with_json_body(case.request, whole), task=openai_responses.task(whole))
