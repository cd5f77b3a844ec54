"""A request's path: admit, read, answer, measure.

This is bare ASGI because a framework's routing and validation would cost more than the model.
"""

import logging
import time
from collections.abc import Sequence

from msgspec import Struct
from opentelemetry import propagate
from opentelemetry.trace import SpanKind, StatusCode
from starlette.types import ASGIApp, Receive, Scope, Send

from comity.api.access import Access
from comity.api.endpoint import MAX_BODY_BYTES, Endpoint, Refusal
from comity.errors import ComityError
from comity.ledger import LedgerUnavailable
from comity.records import encode
from comity.serving import BodyTooLarge, BodyUnfinished, read_body
from comity.telemetry import Metric, Telemetry

log = logging.getLogger(__name__)

_JSON = (b"content-type", b"application/json")
_HEADER_BY_STATUS = {401: (b"www-authenticate", b'Bearer realm="comity"'), 405: (b"allow", b"POST")}
_OUTAGE_LOG_SECONDS = 10


class Api:
    """`pages` takes every path that is no endpoint's."""

    def __init__(
        self, endpoints: Sequence[Endpoint], pages: ASGIApp, access: Access, telemetry: Telemetry
    ) -> None:
        self._endpoints = {endpoint.path: endpoint for endpoint in endpoints}
        self._pages, self._access, self._telemetry = pages, access, telemetry
        self._respond = self._respond_in_span if telemetry.tracing else self._respond_plainly
        self._quiet_until = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint = self._endpoints.get(scope["path"])
        if endpoint is None:
            await self._pages(scope, receive, send)
            return
        started = time.perf_counter()
        status = await self._respond(endpoint, scope, receive, send)
        seconds = time.perf_counter() - started
        self._telemetry.record(Metric.HTTP_DURATION, seconds, _method(scope), endpoint.path, status)

    async def _respond_plainly(
        self, endpoint: Endpoint, scope: Scope, receive: Receive, send: Send
    ) -> int:
        headers = [_JSON]
        try:
            status, answer = endpoint.status, await self._answer(endpoint, scope, receive)
        except Exception as error:
            refusal = error if isinstance(error, Refusal) else self._explain(error)
            status, answer = endpoint.fail(refusal)
            if refusal.retry_after:
                headers.append((b"retry-after", b"%d" % refusal.retry_after))
            if status in _HEADER_BY_STATUS:
                headers.append(_HEADER_BY_STATUS[status])
        body = encode(answer)
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        return status

    async def _answer(self, endpoint: Endpoint, scope: Scope, receive: Receive) -> Struct:
        if scope["method"] != "POST":
            raise Refusal(405, "wrong_method", "use POST")
        headers = dict(scope["headers"])
        self._access.admit(headers, scope["query_string"])
        body = await read_body(receive, headers.get(b"content-length"), MAX_BODY_BYTES)
        return await endpoint.answer(body)

    def _explain(self, error: Exception) -> Refusal:
        if isinstance(error, BodyTooLarge):
            return Refusal(413, "too_large", f"a body may have {MAX_BODY_BYTES} bytes")
        if isinstance(error, BodyUnfinished):
            return Refusal(408, "unfinished", "the body did not arrive in time")
        if not isinstance(error, ComityError):
            log.error("a request failed", exc_info=error)
            return Refusal(500, "internal", "Comity failed on this request: see its log")
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _OUTAGE_LOG_SECONDS
            log.warning("answering 503: %s", error)
        code = "redis_unavailable" if isinstance(error, LedgerUnavailable) else "unavailable"
        return Refusal(503, code, str(error), retry_after=1)

    async def _respond_in_span(
        self, endpoint: Endpoint, scope: Scope, receive: Receive, send: Send
    ) -> int:
        # `tracestate` and baggage are left behind, since they can hold anything.
        parent = dict(scope["headers"]).get(b"traceparent", b"").decode("latin-1")
        span = self._telemetry.tracer.start_span(
            f"{_method(scope)} {endpoint.path}",
            propagate.extract({"traceparent": parent}),
            SpanKind.SERVER,
            {"http.request.method": _method(scope), "http.route": endpoint.path},
        )
        try:
            status = await self._respond_plainly(endpoint, scope, receive, send)
            span.set_attribute("http.response.status_code", status)
            if status >= 500:
                span.set_status(StatusCode.ERROR)
            return status
        finally:
            span.end()


def _method(scope: Scope) -> str:
    """Telemetry takes no value that a caller chose."""
    return "POST" if scope["method"] == "POST" else "_OTHER"
