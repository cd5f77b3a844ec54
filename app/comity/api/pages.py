"""What can be read without a key: the docs, the discovery document and the probes."""

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from comity.api import discovery, perspective, reports
from comity.api.endpoint import Endpoint, Failure, Refusal
from comity.api.openapi import openapi_document
from comity.records import encode
from comity.telemetry import Probes


def build_pages(
    endpoints: Sequence[Endpoint], analyze: Endpoint, probes: Probes, *, needs_key: bool
) -> FastAPI:
    pages = FastAPIOffline(title="Comity", redoc_url=None, static_url="/static")
    document = openapi_document(endpoints, needs_key=needs_key)
    pages.openapi = lambda: document  # type: ignore[method-assign]

    @pages.get("/")
    async def home() -> Response:
        return RedirectResponse("docs")

    @pages.get(discovery.PATH)
    async def describe(request: Request, version: str = perspective.VERSION) -> Response:
        if version != perspective.VERSION:
            raise HTTPException(404)
        # Behind a proxy that ends TLS, a plain `http` would have the client send its key in clear.
        secure = request.headers.get("x-forwarded-proto", "").startswith("https")
        root_url = str(request.base_url.replace(scheme="https" if secure else "http"))
        content = discovery.discovery_document(analyze, root_url)
        return JSONResponse(content, headers={"Cache-Control": "no-store"})

    @pages.get("/livez")
    async def live() -> Response:
        return _probed(probes.why_stuck())

    @pages.get("/readyz")
    async def ready() -> Response:
        return _probed(probes.why_unready())

    @pages.exception_handler(404)
    async def not_found(request: Request, _: Any) -> Response:
        path, message = request.scope["path"], "nothing is here: see /docs"
        if path == reports.PATH:
            message = "reports are off: start the API with COMITY_KAFKA and COMITY_REDIS"
        as_google = path.startswith((f"/{perspective.VERSION}/", discovery.PATH))
        fail = analyze.fail if as_google else Failure.of
        status, failure = fail(Refusal(404, "not_found", message))
        return Response(encode(failure), status, media_type="application/json")

    return pages


def _probed(fault: str | None) -> Response:
    return PlainTextResponse(f"{fault or 'ok'}\n", 503 if fault else 200)
