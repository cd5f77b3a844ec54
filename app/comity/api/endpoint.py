"""What an endpoint is: its shapes, how it reads a body, and how it says no."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from comity.records import BadRecord
from comity.records.wire import load_object

MAX_BODY_BYTES = 1 << 20

BodyT = TypeVar("BodyT")


class Refusal(Exception):
    """An answer that is no success. Its message never quotes the request."""

    def __init__(self, status: int, code: str, message: str, *, retry_after: int = 0) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message
        self.retry_after = retry_after


def invalid(message: str) -> Refusal:
    return Refusal(400, "invalid_request", message)


class Fault(msgspec.Struct):
    code: str
    message: str


class Failure(msgspec.Struct):
    """No failure says anything of a text. Never treat one as `allow`."""

    error: Fault

    @classmethod
    def of(cls, refusal: Refusal) -> tuple[int, "Failure"]:
        return refusal.status, cls(Fault(refusal.code, refusal.message))


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A POST of JSON. The server and the OpenAPI document are both made from these."""

    name: str
    path: str
    summary: str
    answer: Callable[[bytes], Awaitable[msgspec.Struct]]
    request: type[msgspec.Struct]
    response: type[msgspec.Struct]
    example: dict[str, object]
    status: int = 200
    failure: type[msgspec.Struct] = Failure
    fail: Callable[[Refusal], tuple[int, msgspec.Struct]] = Failure.of


def decode(body: bytes, decoder: "msgspec.json.Decoder[BodyT]") -> BodyT:
    """Like the worker, it lets no lone surrogate or raw control character hide a text."""
    try:
        try:
            return decoder.decode(body)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeError):
            respelt = json.dumps(load_object(body), ensure_ascii=False)
            mended = respelt.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            return decoder.decode(mended)
    except RecursionError:
        raise invalid("the JSON is nested too deeply") from None
    except (BadRecord, msgspec.DecodeError) as error:
        raise invalid(str(error)) from None
