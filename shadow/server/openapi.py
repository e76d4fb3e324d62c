"""The OpenAPI document, which follows from the routes' own types."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaValue

from shadow.server.endpoints import Endpoint


@dataclass(frozen=True, slots=True)
class Problem:
    error: str


def document(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    shapes = dict.fromkeys([Problem, *(each.output for each in endpoints)])
    shapes |= dict.fromkeys(each.input for each in endpoints if each.input)
    references, definitions = TypeAdapter.json_schemas(
        [(shape, "validation", TypeAdapter(shape)) for shape in shapes],
        ref_template="#/components/schemas/{model}",
    )
    schemas = definitions["$defs"]
    paths: dict[str, dict[str, object]] = defaultdict(dict)
    for each in endpoints:
        name = references[each.input, "validation"]["$ref"].rpartition("/")[2] if each.input else None
        paths[each.path][each.method.lower()] = {
            "operationId": each.function.__name__,
            "summary": each.summary,
            "description": f"Needs {each.access.value}, where the server has tokens.",
            **(_inputs(each, schemas[name]) if name else {}),
            "responses": {
                "200": {"description": "Done.", **_json(references[each.output, "validation"])},
                "default": {"description": "Refused.", **_json(references[Problem, "validation"])},
            },
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Shadow", "version": version("shadow-eval")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _inputs(endpoint: Endpoint, shape: JsonSchemaValue) -> dict[str, object]:
    """A field is in the path if the path names it, and otherwise in a GET's query or a POST's body."""
    fields = shape["properties"]
    rest = {name: field for name, field in fields.items() if f"{{{name}}}" not in endpoint.path}
    required = [name for name in shape.get("required", []) if name in rest]
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": field}
        for name, field in fields.items()
        if name not in rest
    ]
    if endpoint.method == "POST":
        body = _json({"type": "object", "properties": rest, "required": required})
        return {"parameters": parameters, "requestBody": body}
    parameters += [
        {"name": name, "in": "query", "required": name in required, "schema": field}
        for name, field in rest.items()
    ]
    return {"parameters": parameters}


def _json(schema: JsonSchemaValue) -> dict[str, object]:
    return {"content": {"application/json": {"schema": schema}}}
