"""`POST /v1/check`: what the policy would do with a text, were it sent now."""

import time
from collections import Counter
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from comity.api.batching import Batcher
from comity.api.endpoint import Endpoint, Refusal, decode
from comity.judge import Judge
from comity.records import Decision, Message, MessageEvent, Reason
from comity.records.wire import Id, Name
from comity.tagger.tagger import MAX_TEXT_CHARACTERS
from comity.telemetry import Metric, Telemetry

MAX_TEXTS = 256
MAX_CHARACTERS = 100_000

Advice = Literal["allow", "nudge", "review", "block"]
Text = Annotated[str, Meta(max_length=MAX_TEXT_CHARACTERS)]


class CheckRequest(Struct, gc=False):
    """One text, or a list of them that are each judged alone. Unknown fields are ignored."""

    text: Text | Annotated[list[Text], Meta(min_length=1, max_length=MAX_TEXTS)]
    sender_id: Annotated[Id | None, Meta(description="Whose history to read.")] = None
    recipient_id: Name | int | None = None
    surface: Name | None = None
    lang: Name | None = None


class Check(Struct, gc=False):
    advice: Advice
    scores: Annotated[dict[str, float] | None, Meta(description="Null if there is a `problem`.")]
    labels: list[str]
    span: Annotated[
        tuple[int, int] | None,
        Meta(description="The worst part, in code points; the end is exclusive. Null on `allow`."),
    ]
    reasons: list[Reason]
    problem: Annotated[
        str | None, Meta(description="`too_long` or `model_failed`, if it was not read whole.")
    ]


class CheckResponse(Struct, gc=False):
    results: Annotated[list[Check], Meta(description="One for each text, in order.")]
    with_history: Annotated[bool, Meta(description="True given a sender, and Redis.")]
    model: str
    policy: str


_DECODER = msgspec.json.Decoder(CheckRequest)


class Checks:
    """`forgetful` knows nobody's history. `remembering` reads Redis, where there is one."""

    def __init__(
        self, batcher: Batcher, forgetful: Judge, remembering: Judge | None, telemetry: Telemetry
    ) -> None:
        self._batcher, self._telemetry = batcher, telemetry
        self._forgetful, self._remembering = forgetful, remembering
        self.endpoint = Endpoint(
            name="check",
            path="/v1/check",
            summary="Score texts and advise on them. Nothing is stored.",
            answer=self._check,
            request=CheckRequest,
            response=CheckResponse,
            example={"text": "You are an idiot", "sender_id": "sam"},
        )

    async def _check(self, body: bytes) -> CheckResponse:
        request = decode(body, _DECODER)
        texts = [request.text] if isinstance(request.text, str) else request.text
        if sum(map(len, texts)) > MAX_CHARACTERS:
            raise Refusal(413, "too_large", f"the texts may total {MAX_CHARACTERS} characters")
        scores = await self._batcher.score(texts)
        remembering = None if request.sender_id is None else self._remembering
        judge = remembering or self._forgetful
        decisions = await judge.advise([_message(request, text) for text in texts], scores)

        results = []
        for row, decision in enumerate(decisions):
            advice, problem = _advice(decision), scores.problems.get(row)
            span = None if advice == "allow" else decision.span or scores.span(row)
            known = None if problem else decision.scores
            reasons = decision.reasons or []
            results.append(Check(advice, known, decision.labels, span, reasons, problem))
        for advice, count in Counter(result.advice for result in results).items():
            self._telemetry.record(Metric.API_ADVICE, count, advice)
        return CheckResponse(results, remembering is not None, decision.model, decision.policy)


def _message(request: CheckRequest, text: str) -> Message:
    """No real message has an empty id, so this is never taken for an edit of one."""
    event = MessageEvent(
        id="",
        sender_id="" if request.sender_id is None else request.sender_id,
        text=text,
        recipient_id=request.recipient_id,
        surface=request.surface,
        lang=request.lang,
    )
    return Message.from_event(event, time.time())


def _advice(decision: Decision) -> Advice:
    if decision.block:
        return "block"
    if decision.route != "pass":
        return "review"
    return "nudge" if decision.nudge else "allow"
