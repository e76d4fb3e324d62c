"""Builds the OpenAPI document from the routes' types and docstrings."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaValue

from shadow.server.endpoints import Endpoint

# A schema is named after its class. These keep the names that generated clients already know.
_PUBLISHED_NAMES = {
    "GateEvent": "Entry",
    "PairedResult": "Result",
    "RequestOptions": "Envelope",
    "judges__calibration__estimates__Estimate": "Estimate",
    "judges__transcript__Estimate": "UsageEstimate",
}


# The body of every error response.
@dataclass(frozen=True, slots=True)
class Problem:
    error: str


def document(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    """Return the OpenAPI 3.1 document that describes these routes."""
    shapes = dict.fromkeys([Problem, *(endpoint.output for endpoint in endpoints)])
    shapes |= dict.fromkeys(endpoint.input for endpoint in endpoints if endpoint.input)
    references, definitions = TypeAdapter.json_schemas(
        [(shape, "validation", TypeAdapter(shape)) for shape in shapes],
        ref_template="#/components/schemas/{model}",
    )
    schemas = definitions["$defs"]
    paths: dict[str, dict[str, object]] = defaultdict(dict)
    for endpoint in endpoints:
        inputs: dict[str, object] = {}
        if endpoint.input:
            schema_name = references[endpoint.input, "validation"]["$ref"].rpartition("/")[2]
            inputs = _inputs(endpoint, schemas[schema_name])
        paths[endpoint.path][endpoint.method.lower()] = {
            "operationId": endpoint.function.__name__,
            "summary": endpoint.summary,
            "description": f"Needs {endpoint.access.value}, where the server has tokens.",
            **inputs,
            "responses": {
                "200": {"description": "Done.", **_json_content(references[endpoint.output, "validation"])},
                "default": {"description": "Refused.", **_json_content(references[Problem, "validation"])},
            },
        }
    described = {
        "openapi": "3.1.0",
        "info": {"title": "Shadow", "version": version("shadow-eval")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": {_PUBLISHED_NAMES.get(name, name): schema for name, schema in schemas.items()},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
    text = json.dumps(described)
    for name, published in _PUBLISHED_NAMES.items():
        text = text.replace(f'/schemas/{name}"', f'/schemas/{published}"')
    return dict(json.loads(text))


def _inputs(endpoint: Endpoint, shape: JsonSchemaValue) -> dict[str, object]:
    """Describe a route's parameters and body.

    A field is in the path if the path names it, and otherwise in a GET's query or a POST's body.
    """
    fields = shape["properties"]
    outside_path = {name: field for name, field in fields.items() if f"{{{name}}}" not in endpoint.path}
    required = [name for name in shape.get("required", []) if name in outside_path]
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": field}
        for name, field in fields.items()
        if name not in outside_path
    ]
    if endpoint.method == "POST":
        body = _json_content({"type": "object", "properties": outside_path, "required": required})
        return {"parameters": parameters, "requestBody": body}
    parameters += [
        {"name": name, "in": "query", "required": name in required, "schema": field}
        for name, field in outside_path.items()
    ]
    return {"parameters": parameters}


def _json_content(schema: JsonSchemaValue) -> dict[str, object]:
    return {"content": {"application/json": {"schema": schema}}}
