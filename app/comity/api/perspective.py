"""`POST /v1alpha1/comments:analyze`, in the wire format of Google's Perspective API."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from comity.api.batching import Batcher
from comity.api.endpoint import Endpoint, Refusal, decode, invalid
from comity.api.sentences import split_sentences, utf16_spans
from comity.records.wire import Name
from comity.tagger.tagger import TOO_LONG

VERSION = "v1alpha1"
MAX_COMMENT_BYTES = 20_480

_LABELS = {
    "TOXICITY": "toxic",
    "SEVERE_TOXICITY": "severe_toxic",
    "IDENTITY_ATTACK": "identity_hate",
    "INSULT": "insult",
    "PROFANITY": "obscene",
    "THREAT": "threat",
    "SEXUALLY_EXPLICIT": "sexual",
}
ATTRIBUTES = {
    **_LABELS,
    **{f"{attribute}_EXPERIMENTAL": label for attribute, label in _LABELS.items()},
    "TOXICITY_FAST": "toxic",
    "OBSCENE": "obscene",
}

_PROBABILITY = "PROBABILITY"
_UNDETERMINED = ["und"]  # The model needs no language, so none is detected.
_OBJECT = msgspec.json.Decoder(dict[str, Any])
_ATTRIBUTE_NAME = re.compile("[A-Z_]{1,40}")
_SNAKE_JOINT = re.compile("_([a-z])")
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    405: "UNIMPLEMENTED",
    408: "DEADLINE_EXCEEDED",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}


class TextEntry(Struct):
    text: Annotated[str, Meta(description=f"At most {MAX_COMMENT_BYTES} bytes of UTF-8.")] = ""
    type: Annotated[str, Meta(description="Only `PLAIN_TEXT`.")] = "PLAIN_TEXT"


class AttributeParameters(Struct, rename="camel"):
    score_type: Annotated[str, Meta(description="Only `PROBABILITY`.")] = _PROBABILITY
    score_threshold: Annotated[float, Meta(description="A lower score is left out.")] = 0


class AnalyzeCommentRequest(Struct, rename="camel"):
    """Names may be in snake case too. Other fields, such as `doNotStore`, change nothing."""

    comment: TextEntry
    requested_attributes: dict[str, AttributeParameters]
    languages: Annotated[list[Name], Meta(max_length=100)] = []
    span_annotations: Annotated[bool, Meta(description="Score each sentence too.")] = False
    drop_unsupported_attributes: bool = False
    client_token: str = ""


class Score(Struct):
    value: float
    type: str


class SpanScore(Struct):
    """Offsets count UTF-16 code units, and `end` is exclusive."""

    begin: int
    end: int
    score: Score


class AttributeScores(Struct, rename="camel", omit_defaults=True):
    span_scores: list[SpanScore] = []
    summary_score: Score | None = None


class AnalyzeCommentResponse(Struct, rename="camel", omit_defaults=True):
    attribute_scores: dict[str, AttributeScores]
    languages: list[str]
    detected_languages: list[str]
    client_token: str = ""


class Status(Struct):
    code: int
    message: str
    status: str
    details: list[dict[str, str]]


class PerspectiveFailure(Struct):
    error: Status

    @classmethod
    def of(cls, refusal: Refusal) -> tuple[int, "PerspectiveFailure"]:
        status, kind = refusal.status, refusal.code.upper()
        if status == 413:
            status, kind = 400, "COMMENT_TOO_LONG"
        detail = f"type.googleapis.com/google.commentanalyzer.{VERSION}.Error"
        details = [{"@type": detail, "errorType": kind}] if status == 400 else []
        return status, cls(Status(status, refusal.message, _STATUSES[status], details))


class Perspective:
    def __init__(self, batcher: Batcher, labels: Sequence[str]) -> None:
        self._batcher = batcher
        self._columns = {
            attribute: labels.index(label)
            for attribute, label in ATTRIBUTES.items()
            if label in labels
        }
        self.endpoint = Endpoint(
            name="analyze",
            path=f"/{VERSION}/comments:analyze",
            summary="Score a comment as Google's Perspective API did. Nothing is stored.",
            answer=self._analyze,
            request=AnalyzeCommentRequest,
            response=AnalyzeCommentResponse,
            example={
                "comment": {"text": "You are an idiot"},
                "requestedAttributes": {"TOXICITY": {}},
            },
            failure=PerspectiveFailure,
            fail=PerspectiveFailure.of,
        )

    async def _analyze(self, body: bytes) -> AnalyzeCommentResponse:
        request = _read_request(body)
        wanted = self._supported(request)
        text = request.comment.text
        pieces = split_sentences(text) if request.span_annotations else [text]
        scores = await self._batcher.score([text, *pieces] if len(pieces) > 1 else pieces)
        if TOO_LONG in scores.problems.values():
            raise _too_long()
        if scores.problems:
            raise Refusal(500, "model_failed", "The model could not score this comment.")

        rows = scores.values.astype(float).round(6).tolist()
        spans = list(zip(utf16_spans(pieces), rows[-len(pieces) :], strict=True))
        attributes = {}
        for name, parameters in wanted.items():
            column, least = self._columns[name], parameters.score_threshold
            span_scores = [
                SpanScore(begin, end, Score(row[column], _PROBABILITY))
                for (begin, end), row in spans
                if row[column] >= least
            ]
            summary = Score(rows[0][column], _PROBABILITY) if rows[0][column] >= least else None
            if summary or span_scores:
                attributes[name] = AttributeScores(span_scores, summary)
        languages = request.languages or _UNDETERMINED
        return AnalyzeCommentResponse(attributes, languages, _UNDETERMINED, request.client_token)

    def _supported(self, request: AnalyzeCommentRequest) -> dict[str, AttributeParameters]:
        """A zero for an attribute that the model cannot judge would read as "checked and safe"."""
        supported = {}
        for name, parameters in request.requested_attributes.items():
            if name in self._columns:
                supported[name] = parameters
            elif not request.drop_unsupported_attributes:
                known = ", ".join(name for name in _LABELS if name in self._columns) or "none"
                subject = name if _ATTRIBUTE_NAME.fullmatch(name) else "A requested attribute"
                raise invalid(f"{subject} is not supported. This model supports: {known}.")
        return supported


def _read_request(body: bytes) -> AnalyzeCommentRequest:
    fields = {"comment": {}, "requestedAttributes": {}} | _in_camel_case(decode(body, _OBJECT))
    fields["comment"] = _in_camel_case(fields["comment"])
    if isinstance(attributes := fields["requestedAttributes"], dict):
        fields["requestedAttributes"] = {k: _in_camel_case(v or {}) for k, v in attributes.items()}
    try:
        request = msgspec.convert(fields, AnalyzeCommentRequest, strict=False)
    except msgspec.ValidationError as error:
        raise invalid(str(error)) from None

    if not request.comment.text:
        raise Refusal(400, "comment_empty", "Comment must be non-empty.")
    if len(request.comment.text.encode()) > MAX_COMMENT_BYTES:
        raise _too_long()
    if request.comment.type not in ("PLAIN_TEXT", "TEXT_TYPE_UNSPECIFIED"):
        raise invalid("Only PLAIN_TEXT comments are supported.")
    if not request.requested_attributes:
        raise Refusal(400, "no_requested_attributes", "Missing requested_attributes.")
    for parameters in request.requested_attributes.values():
        if parameters.score_type not in (_PROBABILITY, "SCORE_TYPE_UNSPECIFIED"):
            raise invalid("Only PROBABILITY scores are supported.")
        if not 0 <= parameters.score_threshold <= 1:  # Or every score would be left out.
            raise invalid("A scoreThreshold must be between 0 and 1.")
    return request


def _in_camel_case(value: Any) -> Any:
    """Google's JSON takes either spelling of a field's name, and null for one that is left out."""
    if not isinstance(value, dict):
        return value
    return {
        _SNAKE_JOINT.sub(lambda joint: joint[1].upper(), name): field
        for name, field in value.items()
        if field is not None
    }


def _too_long() -> Refusal:
    message = f"Comment text is too long. The limit is {MAX_COMMENT_BYTES} bytes."
    return Refusal(400, "comment_too_long", message)
