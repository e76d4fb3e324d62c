"""Removes the callbacks of agent protocols from a request, before it is queued.

No candidate may call them, and any part of one may be a secret, even the path of its URL.
"""

import json
import re

from pydantic import JsonValue

_MAY_HOLD_ONE = re.compile(rb'"webhook"|ush_?[Nn]otification')
_PUSH_SETTINGS = re.compile(r"(?i)(task_?)?push_?notification(_?config)?")


def without_callbacks(body: bytes) -> bytes:
    """Return the body without LangGraph's webhook or A2A's push settings. Any other keeps its bytes."""
    if not _MAY_HOLD_ONE.search(body):
        return body
    try:
        document: JsonValue = json.loads(body)
    except (ValueError, RecursionError):
        return body
    if not (isinstance(document, dict) and _remove(document)):
        return body
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def _remove(request: dict[str, JsonValue]) -> bool:
    """Remove the callbacks in place, and return whether there were any."""
    match request:
        case {"assistant_id": _, "webhook": str()}:
            del request["webhook"]
            return True
        case {"params": {"configuration": dict(options)}} | {"configuration": dict(options)}:
            names = list(filter(_PUSH_SETTINGS.fullmatch, options))
            for name in names:
                del options[name]
            return bool(names)
    return False
