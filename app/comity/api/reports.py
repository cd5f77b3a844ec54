"""`POST /v1/report`: a recipient puts a message before a moderator."""

import time
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from comity.api.batching import Batcher
from comity.api.checks import Text
from comity.api.endpoint import Endpoint, decode, invalid
from comity.api.redis import ReportLimit
from comity.judge import Judge
from comity.kafka.outbox import Outbox
from comity.records import BadRecord, Message, MessageEvent, encode
from comity.records.wire import Id, Name
from comity.settings import Settings

PATH = "/v1/report"


class ReportRequest(Struct):
    """The message as it was published, so that the report joins the worker's decision on it."""

    id: Id
    sender_id: Id
    recipient_id: Annotated[Id, Meta(description="Who reports it.")]
    text: Text
    conversation_id: Name | int | None = None
    sent_at: Annotated[
        Name | float | None, Meta(description="RFC 3339, or epoch seconds or milliseconds.")
    ] = None
    surface: Name | None = None
    lang: Name | None = None


class Receipt(Struct):
    """The same whatever Comity already knew of the message or its sender."""

    decision_id: str


_DECODER = msgspec.json.Decoder(ReportRequest)


class Reports:
    def __init__(
        self, batcher: Batcher, judge: Judge, limit: ReportLimit, outbox: Outbox, settings: Settings
    ) -> None:
        self._batcher, self._judge, self._limit, self._outbox = batcher, judge, limit, outbox
        self._topics = settings.topics.by_route()
        self.endpoint = Endpoint(
            name="report",
            path=PATH,
            summary="Queue a message for review, on its recipient's word.",
            answer=self._report,
            request=ReportRequest,
            response=Receipt,
            example={"id": "m1", "sender_id": "sam", "recipient_id": "ria", "text": "Nice one."},
            status=202,
        )

    async def _report(self, body: bytes) -> Receipt:
        request = decode(body, _DECODER)
        event = MessageEvent(**msgspec.structs.asdict(request))
        try:
            message = Message.from_event(event, time.time())
        except BadRecord:
            raise invalid("write `sent_at` as 2027-01-31T09:30:00Z, or in epoch seconds") from None
        async with self._limit.counting(str(request.recipient_id)):
            decision = await self._judge.report(message, await self._batcher.score([message.text]))
            if decision:  # Even for a repeat: the first try may have failed before it published.
                record = self._topics[decision.route], decision.sender_id.encode(), encode(decision)
                await (await self._outbox.send([record]))
        return Receipt(message.decision_id)
