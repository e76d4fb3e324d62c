"""JSON Schema validation that never touches the network."""

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from pydantic import JsonValue
from referencing import Registry


def compile_schema(schema: dict[str, JsonValue]) -> Validator:
    """Raises ValueError if `schema` is not one."""
    dialect = validator_for(schema, default=Draft202012Validator)
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"it is not a JSON Schema ({error.message[:200]})") from None
    # By default a $ref to a URL is fetched. An empty registry makes it an error.
    return dialect(schema, registry=Registry())


def compile_untrusted(schema: dict[str, JsonValue]) -> Validator:
    """For a schema that came in a request, whose regular expressions could take for ever and are not run."""
    return compile_schema({name: _without_patterns(value) for name, value in _rules(schema).items()})


def violation(validator: Validator, value: JsonValue) -> str | None:
    error = best_match(validator.iter_errors(value))
    return None if error is None else f"{error.json_path}: {error.message[:200]}"


def _without_patterns(value: JsonValue) -> JsonValue:
    if isinstance(value, dict):
        return {name: _without_patterns(each) for name, each in _rules(value).items()}
    return [_without_patterns(each) for each in value] if isinstance(value, list) else value


def _rules(schema: dict[str, JsonValue]) -> dict[str, JsonValue]:
    # A property that is merely called "pattern" maps to a schema and not to a string.
    dropped = {"pattern"} if isinstance(schema.get("pattern"), str) else set()
    if "patternProperties" in schema:
        dropped |= {"patternProperties", "additionalProperties", "unevaluatedProperties"}
    return {name: value for name, value in schema.items() if name not in dropped}
