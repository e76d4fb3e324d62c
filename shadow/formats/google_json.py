"""Reads JSON as Google's APIs do, which accept several spellings of one request."""

import re

from pydantic import JsonValue

from shadow.formats.values import Object, fields, objects

_SNAKE_JOINT = re.compile(r"_([a-z])")
# Google's JSON may write these 64-bit integers as strings.
_BOUNDS = re.compile(r"(min|max)(Items|Length|Properties)")


def camel_fields(value: JsonValue) -> Object:
    """Returns an object's fields that are not null, under their names in camelCase."""
    return {
        _SNAKE_JOINT.sub(lambda joint: joint[1].upper(), name): item
        for name, item in fields(value).items()
        if item is not None
    }


def repeated(value: JsonValue) -> list[Object]:
    """Returns the objects of a repeated field, which may be given as one object without an array."""
    return [camel_fields(item) for item in objects(value if isinstance(value, list) else [value])]


def json_schema(schema: JsonValue) -> JsonValue:
    """Converts Google's Schema, with its upper-case types and `nullable`, to JSON Schema."""
    if not isinstance(schema, dict):
        return schema
    converted: dict[str, JsonValue] = {}
    for keyword, value in camel_fields(schema).items():
        match keyword, value:
            case "type", str(name):
                if name.upper() != "TYPE_UNSPECIFIED":
                    converted[keyword] = name.lower()
            case "properties", dict(members):
                converted[keyword] = {name: json_schema(member) for name, member in members.items()}
            case "defs" | "$defs", dict(members):
                converted["$defs"] = {name: json_schema(member) for name, member in members.items()}
            case "ref", str(address):
                converted["$ref"] = address.replace("#/defs/", "#/$defs/")
            case "anyOf", list(members):
                converted[keyword] = [json_schema(member) for member in members]
            case "items" | "additionalProperties", _:
                converted[keyword] = json_schema(value)
            case _, str(digits) if _BOUNDS.fullmatch(keyword) and re.fullmatch(r"[0-9]{1,18}", digits):
                converted[keyword] = int(digits)
            case _:
                converted[keyword] = value
    if converted.get("type") in ("integer", "number"):
        # Google lists the values of a numeric enum as strings, which no number would match.
        converted.pop("enum", None)
    if converted.pop("nullable", False):
        return {"anyOf": [converted, {"type": "null"}]}
    return converted
