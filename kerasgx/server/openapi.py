"""What the server says about itself and its model."""

from copy import deepcopy
from typing import Any

import pydantic

from kerasgx.server.answering import MAX_EXPLAINED, MAX_PREDICTED
from kerasgx.server.sources import Served

GUARDED: dict[str, Any] = {"security": [{"token": []}]}
_FAULTS = {
    "400": "The body is not a JSON object in UTF-8.",
    "401": "The token is missing or wrong.",
    "413": "The body is too large.",
    "422": "A field has a mistake. `field` names it.",
    "503": "The server is busy, or its backend does not answer. Try again.",
}


def _content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def operation(form: type[pydantic.BaseModel], key: str) -> dict[str, Any]:
    """Describes a route for OpenAPI. FastAPI cannot, as the route reads its body to limit it."""
    answers = {
        "type": "object",
        "properties": {key: {"type": "array", "items": {"type": "object"}}},
    }
    fault = {"type": "object", "properties": {x: {"type": "string"} for x in ("error", "field")}}
    responses = {status: {"description": why} | _content(fault) for status, why in _FAULTS.items()}
    return GUARDED | {
        "requestBody": {"required": True} | _content(form.model_json_schema()),
        "responses": {"200": _content(answers)} | responses,
    }


def about(served: Served, max_bytes: int) -> dict[str, Any]:
    """The answer of `GET /model`."""
    version = served.latest.version
    reader = served.reader(version)
    server_limits = {
        "max_bytes": max_bytes,
        "max_predicted": MAX_PREDICTED,
        "max_explained": MAX_EXPLAINED,
    }
    return {
        "kind": version.schema.kind,
        "task": version.task.name,
        version.task.names_as: list(version.task.names),
        "export_id": version.export_id,
        "limits": version.limits | server_limits,
        "instance": reader.json_schema(),
        "sample": reader.sample(),
    }


def document(
    plain: dict[str, Any], model: dict[str, Any] | None, has_token: bool
) -> dict[str, Any]:
    """FastAPI's OpenAPI document, with the form of an instance if `model` tells it."""
    found = deepcopy(plain)
    if has_token:
        found["components"] = {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
    for route in (one for methods in found["paths"].values() for one in methods.values()):
        if not has_token:
            route.pop("security", None)
        if model and "requestBody" in route:
            body = route["requestBody"]["content"]["application/json"]
            body["schema"]["properties"]["instances"]["items"] = model["instance"]
            body["example"] = {"instances": [model["sample"]]}
    return found
