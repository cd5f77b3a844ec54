"""The OpenAPI document, from the endpoints' own types."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from comity.api.endpoint import MAX_BODY_BYTES, Endpoint

_FAILURES = {
    "400": "The request is malformed, or a field is over its limit.",
    "401": "The key is missing or wrong.",
    "403": "There are no keys, and the request is not from a program on this machine.",
    "408": "The body did not arrive in time.",
    "413": f"The body is over {MAX_BODY_BYTES} bytes, or its texts are too long together.",
    "429": "Too much is asked. `Retry-After` says how many seconds to wait.",
    "500": "Comity failed on this request.",
    "503": "Redis, Kafka or the model cannot be used just now.",
}
_KEYS = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-Goog-Api-Key"},
    "query": {"type": "apiKey", "in": "query", "name": "key"},
}


def openapi_document(endpoints: Sequence[Endpoint], *, needs_key: bool) -> dict[str, Any]:
    shapes = [shape for one in endpoints for shape in (one.request, one.response, one.failure)]
    references, schemas = msgspec.json.schema_components(
        shapes, ref_template="#/components/schemas/{name}"
    )

    def content(shape: type[msgspec.Struct], **more: object) -> dict[str, Any]:
        reference = references[shapes.index(shape)]
        return {"content": {"application/json": {"schema": reference, **more}}}

    def operation(endpoint: Endpoint) -> dict[str, Any]:
        responses = {str(endpoint.status): {"description": "Done.", **content(endpoint.response)}}
        for status, cause in _FAILURES.items():
            responses[status] = {"description": cause, **content(endpoint.failure)}
        body = content(endpoint.request, example=endpoint.example)
        return {
            "operationId": endpoint.name,
            "summary": endpoint.summary,
            "requestBody": {"required": True, **body},
            "responses": responses,
        }

    return {
        "openapi": "3.1.0",
        "info": {"title": "Comity", "version": version("comity")},
        "paths": {endpoint.path: {"post": operation(endpoint)} for endpoint in endpoints},
        "components": {"schemas": schemas, "securitySchemes": _KEYS if needs_key else {}},
        "security": [{name: []} for name in _KEYS if needs_key],
    }
