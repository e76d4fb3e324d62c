"""JSON Schema validation that never touches the network."""

from functools import partial
from itertools import count
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from pydantic import JsonValue
from referencing import Registry

_MAX_REFERENCES = 10_000


def compile_schema(schema: dict[str, JsonValue]) -> Validator:
    """Builds a validator for a trusted schema. Raises ValueError if `schema` is not a JSON Schema."""
    dialect = validator_for(schema, default=Draft202012Validator)
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"it is not a JSON Schema ({error.message[:200]})") from None
    # By default a $ref to a URL is fetched. An empty registry makes it an error.
    return dialect(schema, registry=Registry())


def compile_untrusted(schema: dict[str, JsonValue]) -> Validator:
    """Builds a single-use validator for a schema that came in a request, and so must not run for ever.

    The schema's regular expressions are not run, and following too many references raises ValueError.
    """
    dialect = type(compile_schema(schema))
    followed = count(1)

    def follow_reference(keyword: str, *arguments: Any) -> Any:
        if next(followed) > _MAX_REFERENCES:
            raise ValueError(f"the tool's schema follows over {_MAX_REFERENCES:,} references")
        return dialect.VALIDATORS[keyword](*arguments)

    references = {
        name: partial(follow_reference, name) for name in dialect.VALIDATORS if name.startswith("$")
    }
    bounded = extend(dialect, references)  # type: ignore[no-untyped-call]
    validator: Validator = bounded(
        _without_unbounded_keywords(schema, _has_regex(schema)), registry=Registry()
    )
    return validator


def violation(validator: Validator, value: JsonValue) -> str | None:
    """Describes the most relevant way in which `value` breaks the schema, or returns None if it is valid."""
    error = best_match(validator.iter_errors(value))
    if error is None:
        return None
    return f"{error.json_path}: {error.message}"


def _has_regex(value: JsonValue) -> bool:
    if isinstance(value, list):
        return any(map(_has_regex, value))
    if not isinstance(value, dict):
        return False
    is_here = isinstance(value.get("pattern"), str) or "patternProperties" in value
    return is_here or any(map(_has_regex, value.values()))


def _without_unbounded_keywords(value: JsonValue, has_regex: bool) -> JsonValue:
    """Copies a schema without the keywords that run a regular expression or escape the reference limit.

    The copy accepts all that the schema does. So where the schema `has_regex`, the keywords also go that
    would turn a looser part into a stricter whole.
    """
    if isinstance(value, list):
        return [_without_unbounded_keywords(item, has_regex) for item in value]
    if not isinstance(value, dict):
        return value
    # "$schema" would switch to a validator that does not count references.
    dropped = {name for name in ("pattern", "$schema") if isinstance(value.get(name), str)}
    if "patternProperties" in value:
        dropped |= {"patternProperties", "additionalProperties", "unevaluatedProperties"}
    if has_regex:
        dropped |= {"not", "if", "maxContains"}
    copy: dict[str, JsonValue] = {}
    for keyword, child in value.items():
        if keyword == "properties" and isinstance(child, dict):
            # These keys are the names of properties, and no keywords.
            copy[keyword] = {
                name: _without_unbounded_keywords(part, has_regex) for name, part in child.items()
            }
        elif keyword not in dropped:
            looser = "anyOf" if has_regex and keyword == "oneOf" else keyword
            copy[looser] = _without_unbounded_keywords(child, has_regex)
    return copy
