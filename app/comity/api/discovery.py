"""The discovery document, from which Google's client libraries build a Perspective client."""

from typing import Any

import msgspec

from comity.api.endpoint import Endpoint
from comity.api.perspective import VERSION

PATH = "/$discovery/rest"


def discovery_document(analyze: Endpoint, root_url: str) -> dict[str, Any]:
    """A client sends every later call to `root_url`."""
    (request, response), schemas = msgspec.json.schema_components(
        [analyze.request, analyze.response], ref_template="{name}"
    )
    method = {
        "id": "commentanalyzer.comments.analyze",
        "description": analyze.summary,
        "httpMethod": "POST",
        "path": analyze.path.removeprefix("/"),
        "parameters": {},
        "parameterOrder": [],
        "request": request,
        "response": response,
    }
    in_query = {"type": "string", "location": "query"}
    return {
        "kind": "discovery#restDescription",
        "discoveryVersion": "v1",
        "id": f"commentanalyzer:{VERSION}",
        "name": "commentanalyzer",
        "version": VERSION,
        "title": "Comity",
        "protocol": "rest",
        "rootUrl": root_url,
        "baseUrl": root_url,
        "servicePath": "",
        "parameters": {
            "key": in_query,
            "alt": in_query | {"default": "json", "enum": ["json"]},
            # Accepted, so that a client that passes them still runs.
            **dict.fromkeys(["fields", "quotaUser"], in_query),
            "prettyPrint": in_query | {"type": "boolean"},
        },
        "resources": {"comments": {"methods": {"analyze": method}}},
        "schemas": {name: {"id": name} | _in_dialect(schema) for name, schema in schemas.items()},
    }


def _in_dialect(schema: dict[str, Any]) -> dict[str, Any]:
    """Discovery's schemas are a small part of JSON Schema, with no unions."""
    if "anyOf" in schema:
        return _in_dialect(next(one for one in schema["anyOf"] if one.get("type") != "null"))
    kept: dict[str, Any] = {
        key: schema[key] for key in ("$ref", "type", "description") if key in schema
    }
    for key in schema.keys() & {"items", "additionalProperties"}:
        kept[key] = _in_dialect(schema[key])
    if "properties" in schema:
        kept["properties"] = {name: _in_dialect(one) for name, one in schema["properties"].items()}
    return kept
