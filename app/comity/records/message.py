"""Messages: from a record's bytes to what the policy judges."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Annotated, Any

import msgspec

from comity.errors import ComityError
from comity.records.wire import Id, Name, convert, epoch_seconds, load_object


class MessageEvent(msgspec.Struct, gc=False):
    """A chat message, as a platform publishes it. Unknown fields are ignored."""

    id: Annotated[Id, msgspec.Meta(description="Unique for its sender. An edit keeps it.")]
    sender_id: Id
    text: str
    conversation_id: Name | int | None = None
    recipient_id: Name | int | None = None
    sent_at: Annotated[
        Name | float | None,
        msgspec.Meta(description="RFC 3339, or epoch seconds or milliseconds."),
    ] = None
    surface: Name | None = None
    lang: Name | None = None


class Message(msgspec.Struct, gc=False):
    """A checked message. Times are epoch seconds; `received_at` is its record's timestamp."""

    decision_id: str
    id: str
    sender_id: str
    text: str
    conversation_id: str | None
    recipient_id: str | None
    sent_at: float
    received_at: float
    surface: str | None
    lang: str | None

    @classmethod
    def from_event(cls, event: MessageEvent, received_at: float) -> "Message":
        message_id, sender_id = str(event.id), str(event.sender_id)
        conversation, recipient, sent_at = event.conversation_id, event.recipient_id, event.sent_at
        # The lengths keep ("ab", "c") apart from ("a", "bc").
        identity = f"{len(sender_id)}:{len(message_id)}:{sender_id}{message_id}{event.text}"
        return cls(
            blake2b(identity.encode(), digest_size=16).hexdigest(),
            message_id,
            sender_id,
            event.text,
            None if conversation in (None, "") else str(conversation),
            None if recipient in (None, "") else str(recipient),
            epoch_seconds(sent_at, "sent_at") if sent_at else received_at,
            received_at,
            event.surface or None,
            event.lang or None,
        )


class MessageParser:
    """`fields` maps our field names to a platform's own, with dots for nesting."""

    def __init__(self, fields: Mapping[str, str] | None = None) -> None:
        self._fields = dict(fields or {})
        self._decode = msgspec.json.Decoder(MessageEvent).decode
        names = MessageEvent.__struct_fields__
        for name in self._fields.keys() - names:
            raise ComityError(f"COMITY_FIELDS: {name!r} is none of {', '.join(names)}")

    def parse(self, value: bytes, received_at: float) -> Message:
        """Raises BadRecord, and nothing else, whatever the bytes."""
        if not self._fields:
            try:
                return Message.from_event(self._decode(value), received_at)
            except (ValueError, RecursionError, msgspec.DecodeError):
                pass  # The lenient reader takes it, or names the cause.
        return self.parse_fields(load_object(value), received_at)

    def parse_fields(self, fields: Mapping[str, Any], received_at: float) -> Message:
        renamed = {name: value for name, value in fields.items() if name not in self._fields}
        for ours, theirs in self._fields.items():
            if (value := look_up(fields, theirs)) is not None:
                renamed[ours] = value
        return Message.from_event(convert(renamed, MessageEvent, prose="text"), received_at)


def look_up(fields: Mapping[str, Any], path: str) -> Any:
    if path in fields:  # A CSV column spells a nested name whole.
        return fields[path]
    value: Any = fields
    for step in path.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value
