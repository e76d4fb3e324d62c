"""Finds what a request leaves to its provider: an account's state, and the tools that it runs."""

import re
from collections.abc import Iterator

from pydantic import JsonValue

from shadow.formats import bedrock_converse, gemini_generate_content
from shadow.formats.openai_responses import declared_tools
from shadow.formats.values import Object, fields, objects, string

# Tools that the caller runs, or that only search the request's own tools. Any other type is hosted.
_CLIENT_TOOL = re.compile(
    r"function|custom|local_shell|apply_patch|(bash|computer|memory|text_editor|tool_search)(_\w+)?"
)
# Groq's compound models search the web and run code unasked.
_MODEL_WITH_TOOLS = re.compile(r"(groq/)*compound(-\w+)*|.*:online")
_HOSTED_OPTIONS = ("web_search_options", "search_settings", "compound_custom", "search_parameters")
# The keys under which a message holds parts, which may hold parts in turn.
_HOLDS_PARTS = ("content", "output", "source", "file", "image_url")
_DEEPEST_PART = 8


def server_state(body: Object) -> Iterator[str]:
    """Names each reference to state that cannot be taken out without changing the question."""
    # Other APIs use these words for the text itself, so the value must look like a reference.
    for key in ("conversation", "previous_response_id", "container"):
        if re.fullmatch(r"\S+", string(fields(body.get(key)).get("id") or body.get(key))):
            yield key
    if body.get("background") is True:
        yield "background"
    if fields(body.get("prompt")).get("id"):
        yield "prompt"
    if fields(body.get("thread")).get("previous_message_id"):
        yield "thread"
    for item in objects(body.get("input")):
        if item.get("type") == "item_reference" or item.keys() == {"id"}:
            yield "item_reference"
    for item in objects(body.get("input")) + objects(body.get("messages")):
        for part in _parts(item, _DEEPEST_PART):
            if part.get("file_id"):
                yield "file_id"
            elif part.get("type") == "compaction" and not part.get("content"):
                yield "compaction"
    yield from gemini_generate_content.server_state(body)
    yield from bedrock_converse.server_state(body)


def remove_account_state(body: dict[str, JsonValue]) -> bool:
    """Removes, in place, the state that the question does not depend on. Returns whether there was any."""
    removed = False
    if "projectIdentifier" in body and "messages" in body:
        del body["projectIdentifier"]
        removed = True
    if fields(body.get("thread")).get("type") == "create":
        del body["thread"]
        removed = True
    items = body.get("input")
    if isinstance(items, list):
        kept = [item for item in items if fields(item).get("type") != "reasoning"]
        removed |= len(kept) < len(items)
        body["input"] = kept
        for item in objects(kept):
            # An item with an id is looked up in the account, with the reasoning that came before it.
            if "id" in item and (item.get("call_id") or "role" in item) and "type" in item:
                del item["id"]
                removed = True
    for message in objects(body.get("messages")):
        removed |= _remove_encrypted_parts(message)
    return removed


def hosted_tools(body: Object) -> Iterator[str]:
    """Names each tool that the provider would run."""
    if body.get("mcp_servers"):
        yield "mcp_servers"
    for option in _HOSTED_OPTIONS:
        if body.get(option) is not None:
            yield option
    model = string(body.get("model"))
    if _MODEL_WITH_TOOLS.fullmatch(model):
        yield f"those built into {model[:40]}"
    yield from gemini_generate_content.hosted_tools(body)
    yield from bedrock_converse.hosted_tools(body)
    # Bedrock passes these fields on to the model's maker.
    passed_on = fields(body.get("additionalModelRequestFields"))
    if passed_on.get("mcp_servers"):
        yield "mcp_servers"
    tools = objects(declared_tools(body)) + objects(passed_on.get("tools"))
    while tools:
        tool = tools.pop(0)
        kind = string(tool.get("type")) or "function"
        is_local_shell = kind == "shell" and fields(tool.get("environment")).get("type") in (None, "local")
        if kind == "namespace":
            tools += objects(tool.get("tools"))
        elif not (is_local_shell or _CLIENT_TOOL.fullmatch(kind)):
            yield kind[:40]


def _parts(holder: Object, depth: int) -> Iterator[Object]:
    """Yields the object and every part nested in it, down to `depth` levels."""
    yield holder
    if depth == 0:
        return
    for key in _HOLDS_PARTS:
        held = holder.get(key)
        for part in objects(held if isinstance(held, list) else [held]):
            yield from _parts(part, depth - 1)


def _remove_encrypted_parts(message: dict[str, JsonValue]) -> bool:
    """Removes what only production's account can decrypt. A compaction keeps its readable summary."""
    removed = False
    details = objects(message.get("reasoning_details"))
    if any(detail.get("type") == "reasoning.encrypted" for detail in details):
        del message["reasoning_details"]
        removed = True
    for part in objects(message.get("content")):
        if part.get("type") == "compaction" and "encrypted_content" in part:
            del part["encrypted_content"]
            removed = True
    return removed
