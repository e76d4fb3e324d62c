"""Takes credentials out of JSON, event streams and forms.

A credential is a field, known by its name. What people and models say to each other is content, and a schema
only describes fields, so both stay whole: a candidate must be asked what production was asked.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote_plus

from pydantic import JsonValue

from sampler.credentials import REMOVED, Scrubber, is_credential_field, looks_generated, name_endings

_Object = dict[str, JsonValue]

_SPEAKERS = ("user", "assistant", "system", "developer", "tool", "function", "model", "agent")
_TURN_TYPE = re.compile(r"human|ai|tool|\w*(tool_use|tool_result|_call|_call_output)")
_CONTENT = frozenset({"content", "parts", "tool_calls", "input", "arguments", "args", "action", "output"})
# Beside schemas, `logprobs` has a `token` for each piece of an answer.
_LEFT_WHOLE = frozenset(
    {"function", "functions", "input_schema", "inputSchema", "input_examples", "json_schema", "logprobs"}
)
_SCHEMA_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null", "str")
_SCHEMA_KEYWORDS = frozenset({"$schema", "$ref", "$defs", "anyOf", "oneOf", "allOf", "enum"})
# Addresses that a server is told to call. Any other, such as a signed link to a document, is content.
_ENDPOINT = re.compile(r"(?i)(server|base|webhook|callback)_?ur[li]$|api_?base$")
_OTHER_ENDINGS = ("headers", "url", "uri", "base")

_SCAN_STEP = 256 * 1024
_STRING_FIELD = re.compile(rb'"([\w .-]{1,100})"\s*+:\s*+"((?:[^"\\]++|\\.)*+)')
_JSON_LINE = re.compile(rb"(?m)^(data: ?)?([{\[][^\r\n]*)")
_BOUNDARY = re.compile(r'(?i)boundary="?([^";]+)')
_PART_NAME = re.compile(rb'(?i);\s*name="?([^";\r\n]+)')


class Scanner:
    """Says in one pass, without parsing, whether JSON may have a field that `Removal` would change."""

    def __init__(self, scrubber: Scrubber) -> None:
        endings = {name.encode()[-4:] for name in (*name_endings(), *_OTHER_ENDINGS, *scrubber.listed)}
        after_ending = b"|".join(b'(?<=%b")' % re.escape(ending) for ending in sorted(endings))
        # Most closing quotes fail on these two letters, at a tenth of the cost of trying every ending.
        letters = b"".join(b"[%b]" % _letters_at(endings, place) for place in (-2, -1))
        self._name_end = re.compile(b'"(?i:(?<=%b")(?:%b))\\s*+(?::|\\Z)' % (letters, after_ending))

    def suspects(self, body: bytes | bytearray) -> bool:
        # In steps, since a search keeps other threads waiting. A name's end is seen from the next step too.
        for start in range(0, len(body), _SCAN_STEP):
            if self._name_end.search(body, start, start + _SCAN_STEP):
                return True
        return False


def _letters_at(endings: set[bytes], place: int) -> bytes:
    return re.escape(bytes({(b'"' + ending)[place] for ending in endings}))


@dataclass
class Removal:
    """Cleans bodies, and collects what it took out. A body with nothing to remove comes back as it was."""

    scrubber: Scrubber
    scanner: Scanner
    # A response keeps its shape, with a placeholder. A request loses the field, since a server that is given
    # no key uses its own, and one that is given a placeholder fails.
    keep_fields: bool = False
    # An MCP result carries its JSON as text.
    inside_text: bool = False
    found: list[str] = field(default_factory=list)

    def clean(self, body: bytes, content_type: str) -> bytes:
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
            if not self._takes(unquote_plus(name), unquote_plus(value)):
                kept.append(pair)
        return b"&".join(kept)

    def _clean_multipart(self, body: bytes, delimiter: bytes) -> bytes:
        kept = []
        for part in body.split(delimiter):
            head, gap, rest = part.partition(b"\r\n\r\n")
            name, value = _PART_NAME.search(head), rest.removesuffix(b"\r\n")
            if name and self._takes(name[1].decode(errors="replace"), value.decode(errors="replace")):
                continue
            kept.append(head + gap + self._clean_json(value) + rest[len(value) :])
        return delimiter.join(kept)

    def _clean_json(self, body: bytes) -> bytes:
        """One document, or a stream with a document on each line."""
        if not self._suspects(body):
            return body
        try:
            return self._clean_document(body)
        except (ValueError, RecursionError):
            pass
        if re.search(rb"(?m)^data:|\}\r?\n\{", body):
            return _JSON_LINE.sub(self._clean_line, body)
        return _STRING_FIELD.sub(self._clean_unparsed_field, body)

    def _suspects(self, body: bytes) -> bool:
        return self.scanner.suspects(body.replace(b'\\"', b'"') if self.inside_text else body)

    def _clean_line(self, line: re.Match[bytes]) -> bytes:
        prefix, document = line[1] or b"", line[2]
        if not self._suspects(document):
            return line[0]
        try:
            return prefix + self._clean_document(document)
        except (ValueError, RecursionError):
            return prefix + _STRING_FIELD.sub(self._clean_unparsed_field, document)

    def _clean_unparsed_field(self, match: re.Match[bytes]) -> bytes:
        """JSON that is cut short or broken shows no structure, so only names decide."""
        name, value = match[1].decode(), match[2].decode(errors="replace")
        if self._takes(name, value):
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
        is_turn = fields.get("role") in _SPEAKERS or _TURN_TYPE.fullmatch(str(fields.get("type")))
        is_mcp_server = fields.get("type") in ("mcp", "url") or "server_url" in fields
        for name, value in list(fields.items()):
            if name in _LEFT_WHOLE or (is_turn and name in _CONTENT):
                continue
            if self._takes(name, value, certain=is_mcp_server and name in ("authorization", "headers")):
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

    def _takes(self, name: str, value: JsonValue, *, certain: bool = False) -> bool:
        """Whether this field is a credential. If so, its value joins `found`."""
        if isinstance(value, dict) and _is_schema(value) and not certain:
            return False
        texts = [text for text in _texts(value) if text and text != REMOVED]
        certain = certain or name.lower() in self.scrubber.listed
        if not any(certain or is_credential_field(name, text) for text in texts):
            return False
        # Of an object such as {"type": "api_key", "key": "..."}, not every text is secret.
        self.found += texts if isinstance(value, str) else [*filter(looks_generated, texts), REMOVED]
        return True

    def _remove(self, fields: _Object, name: str) -> None:
        if self.keep_fields:
            fields[name] = REMOVED
        else:
            del fields[name]


def _is_schema(fields: _Object) -> bool:
    if str(fields.get("type")).lower() in _SCHEMA_TYPES or not _SCHEMA_KEYWORDS.isdisjoint(fields):
        return True
    properties = fields.get("properties")
    if not (properties and isinstance(properties, dict)):
        return False
    return all(isinstance(described, dict) for described in properties.values())


def _texts(value: JsonValue) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from _texts(item)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
