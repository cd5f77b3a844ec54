"""The files in schemas/, from the records' own definitions: `python -m comity.records.schemas`."""

import json
from pathlib import Path
from typing import Any

import msgspec

from comity.records import FORMAT, DeadLetter, Decision, MessageEvent, VerdictEvent
from comity.settings import Settings

RECORDS = {
    "message": MessageEvent,
    "decision": Decision,
    "verdict": VerdictEvent,
    "dead-letter": DeadLetter,
}
# Each topic's setting, its record, and what the worker does there.
_CHANNELS = {
    "messages_topic": ("message", "receive"),
    "pass_topic": ("decision", "send"),
    "queue_topic": ("decision", "send"),
    "sanction_topic": ("decision", "send"),
    "verdicts_topic": ("verdict", "receive"),
    "dead_letter_topic": ("dead-letter", "send"),
}


def documents() -> dict[str, str]:
    """Each file's name and content."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    files = {
        f"{name}.schema.json": dialect | msgspec.json.schema(record)
        for name, record in RECORDS.items()
    }
    files["asyncapi.json"] = _asyncapi()
    return {name: json.dumps(content, indent=2) + "\n" for name, content in files.items()}


def _asyncapi() -> dict[str, Any]:
    payloads, schemas = msgspec.json.schema_components(
        RECORDS.values(), ref_template="#/components/schemas/{name}"
    )
    channels, operations = {}, {}
    for setting, (record, action) in _CHANNELS.items():
        name, field = setting.removesuffix("_topic"), Settings.model_fields[setting]
        channels[name] = {
            "address": field.default,
            "description": field.description,
            "messages": {record: {"$ref": f"#/components/messages/{record}"}},
        }
        operations[f"{action}_{name}"] = {
            "action": action,
            "channel": {"$ref": f"#/channels/{name}"},
        }
    messages = {name: {"payload": ref} for name, ref in zip(RECORDS, payloads, strict=True)}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Comity", "version": str(FORMAT)},
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": operations,
        "components": {"messages": messages, "schemas": schemas},
    }


if __name__ == "__main__":
    for file_name, text in documents().items():
        (Path("schemas") / file_name).write_text(text, encoding="utf-8")
