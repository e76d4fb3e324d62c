"""Removes credentials from JSON, event streams and forms.

A credential is a field that is recognised by its name. What people and models say to each other is content,
and a schema only describes fields. Both are left unchanged, because a candidate must be asked what production
was asked.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote_plus

from pydantic import JsonValue

from sampler.credentials import REMOVED, Scrubber, is_credential_field, looks_generated, name_endings

_Object = dict[str, JsonValue]

_ROLES = ("user", "assistant", "system", "developer", "tool", "function", "model", "agent")
_TURN_TYPE = re.compile(r"human|ai|tool|\w*(tool_use|tool_result|_call|_call_output)")
_CONTENT_FIELDS = frozenset(
    {"content", "parts", "tool_calls", "input", "arguments", "args", "action", "output"}
)
# These fields hold schemas, except for `logprobs`, which has a `token` for each piece of an answer.
_SKIPPED_FIELDS = frozenset(
    {"function", "functions", "input_schema", "inputSchema", "input_examples", "json_schema", "logprobs"}
)
_SCHEMA_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null", "str")
_SCHEMA_KEYWORDS = frozenset({"$schema", "$ref", "$defs", "anyOf", "oneOf", "allOf", "enum"})
# These fields name an address that a server is told to call, so their URLs are cleaned. Any other URL, such
# as a signed link to a document, is content.
_ENDPOINT = re.compile(r"(?i)(server|base|webhook|callback)_?ur[li]$|api_?base$")
# Fields with these endings are not credentials themselves, but may contain one.
_OTHER_ENDINGS = ("headers", "url", "uri", "base", "webhook")

_SCAN_STEP = 256 * 1024
_STRING_FIELD = re.compile(rb'"([\w .-]{1,100})"\s*+:\s*+"((?:[^"\\]++|\\.)*+)')
_JSON_LINE = re.compile(rb"(?m)^(data: ?)?([{\[][^\r\n]*)")
_BOUNDARY = re.compile(r'(?i)boundary="?([^";]+)')
_PART_NAME = re.compile(rb'(?i);\s*name="?([^";\r\n]+)')


class Scanner:
    """A quick test, in one pass and without parsing, for JSON that `BodyCleaner` may have to change."""

    def __init__(self, scrubber: Scrubber) -> None:
        names = (*name_endings(), *_OTHER_ENDINGS, *scrubber.listed)
        endings = {name.encode()[-4:] for name in names}
        # The pattern matches the closing quote of a field's name, and looks behind it for one of the endings.
        after_ending = b"|".join(b'(?<=%b")' % re.escape(ending) for ending in sorted(endings))
        # Checking the last two letters first rules out most closing quotes, at a tenth of the cost of trying
        # every ending.
        letters = b"".join(b"[%b]" % _letters_at(endings, place) for place in (-2, -1))
        self._name_end = re.compile(b'"(?i:(?<=%b")(?:%b))\\s*+(?::|\\Z)' % (letters, after_ending))

    def may_hold_credential(self, body: bytes | bytearray) -> bool:
        """Return whether any field's name ends as the name of a credential, or of its container, does."""
        # The body is searched in steps, because other threads wait while a search runs. A name that spans two
        # steps is still found, because the pattern looks behind the start of a step.
        for start in range(0, len(body), _SCAN_STEP):
            if self._name_end.search(body, start, start + _SCAN_STEP):
                return True
        return False


def _letters_at(endings: set[bytes], place: int) -> bytes:
    """Return the letters that the endings have at index `place`, escaped for a character class."""
    return re.escape(bytes({(b'"' + ending)[place] for ending in endings}))


@dataclass
class BodyCleaner:
    """A cleaner of bodies, which collects the secrets that it removes in `found`."""

    scrubber: Scrubber
    scanner: Scanner
    # Whether a credential's field stays, with a placeholder, so that a response keeps its shape. A request
    # loses the field: a server that is given no key uses its own, and one that is given a placeholder fails.
    keep_fields: bool = False
    # Whether to clean JSON inside strings too, because an MCP result carries its JSON as text.
    inside_text: bool = False
    found: list[str] = field(default_factory=list)

    def clean(self, body: bytes, content_type: str) -> bytes:
        """Return the body without its credentials. A body that has none is returned byte for byte."""
        boundary = _BOUNDARY.search(content_type)
        if boundary and "multipart/" in content_type.lower():
            return self._clean_multipart(body, b"--" + boundary[1].encode())
        # curl labels JSON as a form unless it is told otherwise.
        if "urlencoded" in content_type.lower() and not body.lstrip().startswith((b"{", b"[")):
            return self._clean_form(body)
        return self._clean_json(body)

    def _clean_form(self, body: bytes) -> bytes:
        kept = []
        for pair in body.split(b"&"):
            name, _, value = pair.decode(errors="replace").partition("=")
            if not self._collect_if_credential(unquote_plus(name), unquote_plus(value)):
                kept.append(pair)
        return b"&".join(kept)

    def _clean_multipart(self, body: bytes, delimiter: bytes) -> bytes:
        kept = []
        for part in body.split(delimiter):
            head, gap, rest = part.partition(b"\r\n\r\n")
            name = _PART_NAME.search(head)
            value = rest.removesuffix(b"\r\n")
            if name and self._collect_if_credential(
                name[1].decode(errors="replace"), value.decode(errors="replace")
            ):
                continue
            kept.append(head + gap + self._clean_json(value) + rest[len(value) :])
        return delimiter.join(kept)

    def _clean_json(self, body: bytes) -> bytes:
        """Clean one JSON document, or a stream that has a document on each line."""
        if not self._may_hold_credential(body):
            return body
        try:
            return self._clean_document(body)
        except (ValueError, RecursionError):
            pass
        if re.search(rb"(?m)^data:|\}\r?\n\{", body):
            return _JSON_LINE.sub(self._clean_line, body)
        return _STRING_FIELD.sub(self._clean_unparsed_field, body)

    def _may_hold_credential(self, body: bytes) -> bool:
        return self.scanner.may_hold_credential(body.replace(b'\\"', b'"') if self.inside_text else body)

    def _clean_line(self, line: re.Match[bytes]) -> bytes:
        prefix, document = line[1] or b"", line[2]
        if not self._may_hold_credential(document):
            return line[0]
        try:
            return prefix + self._clean_document(document)
        except (ValueError, RecursionError):
            return prefix + _STRING_FIELD.sub(self._clean_unparsed_field, document)

    def _clean_unparsed_field(self, match: re.Match[bytes]) -> bytes:
        """Clean one field of truncated or broken JSON, where no structure shows whether it is content."""
        name, value = match[1].decode(), match[2].decode(errors="replace")
        if self._collect_if_credential(name, value):
            return match[0].removesuffix(match[2]) + REMOVED.encode()
        return match[0]

    def _clean_document(self, document: bytes) -> bytes:
        # Unlike orjson, json keeps long integers, NaN and lone surrogates, which real clients send.
        value = json.loads(document)
        found_before = len(self.found)
        self._visit(value)
        if len(self.found) == found_before:
            return document
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")

    def _visit(self, value: JsonValue) -> None:
        if isinstance(value, list):
            for item in value:
                self._visit(item)
        elif isinstance(value, dict) and not _is_schema(value):
            self._visit_fields(value)

    def _visit_fields(self, fields: _Object) -> None:
        """Remove the credentials from an object in place, skipping schemas and a conversation's content."""
        is_turn = fields.get("role") in _ROLES or _TURN_TYPE.fullmatch(str(fields.get("type")))
        is_mcp_server = fields.get("type") in ("mcp", "url") or "server_url" in fields
        for name, value in list(fields.items()):
            if name in _SKIPPED_FIELDS or (is_turn and name in _CONTENT_FIELDS):
                continue
            is_mcp_login = is_mcp_server and name in ("authorization", "headers")
            if self._collect_if_credential(name, value, certain=is_mcp_login):
                self._remove(fields, name)
            elif isinstance(value, dict) and name.lower().endswith("headers") and not _is_schema(value):
                self._visit_headers(value)
            elif not isinstance(value, str):
                self._visit(value)
            elif _ENDPOINT.search(name) or (is_mcp_server and name == "url"):
                fields[name] = self._clean_url(value)
            elif self.inside_text and value.lstrip().startswith(("{", "[")):
                cleaned = self._clean_json(value.encode(errors="surrogatepass"))
                fields[name] = cleaned.decode(errors="surrogatepass")

    def _visit_headers(self, headers: _Object) -> None:
        for name, value in list(headers.items()):
            if isinstance(value, str) and self.scrubber.is_secret(name, value):
                self.found.append(value)
                self._remove(headers, name)

    def _clean_url(self, url: str) -> str:
        self.found += [value for _, value in self.scrubber.secrets_in_url(url)]
        return self.scrubber.url(url)

    def _collect_if_credential(self, name: str, value: JsonValue, *, certain: bool = False) -> bool:
        """Return whether this field is a credential, and if it is, add its value to `found`."""
        if isinstance(value, dict) and _is_schema(value) and not certain:
            return False
        texts = [text for text in _strings_in(value) if text and text != REMOVED]
        certain = certain or name.lower() in self.scrubber.listed
        if not any(certain or is_credential_field(name, text) for text in texts):
            return False
        if isinstance(value, str):
            self.found += texts
        else:
            # Not every string is secret in an object such as {"type": "api_key", "key": "..."}. The
            # placeholder makes `found` grow even if none is, which is how a change is noticed.
            self.found += [*filter(looks_generated, texts), REMOVED]
        return True

    def _remove(self, fields: _Object, name: str) -> None:
        if self.keep_fields:
            fields[name] = REMOVED
        else:
            del fields[name]


def _is_schema(fields: _Object) -> bool:
    """Return whether an object looks like a JSON Schema."""
    if str(fields.get("type")).lower() in _SCHEMA_TYPES or not _SCHEMA_KEYWORDS.isdisjoint(fields):
        return True
    properties = fields.get("properties")
    if not (properties and isinstance(properties, dict)):
        return False
    return all(isinstance(definition, dict) for definition in properties.values())


def _strings_in(value: JsonValue) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from _strings_in(item)
    elif isinstance(value, list):
        for item in value:
            yield from _strings_in(item)
