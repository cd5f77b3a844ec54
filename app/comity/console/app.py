"""The web application: signing in, errors, and the headers that every answer carries."""

import logging
from collections.abc import Awaitable, Callable

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from comity.console import pages
from comity.console.access import COOKIE, SESSION_SECONDS, Access
from comity.console.desk import Desk
from comity.console.visit import Visiting, read_form, render
from comity.errors import ComityError

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}

_door = APIRouter()


def build_app(desk: Desk) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.desk, app.state.access = desk, Access(desk.store)
    app.include_router(_door)
    app.include_router(pages.router)
    app.mount("/static", StaticFiles(packages=[("comity.console", "static")]))
    app.middleware("http")(_guard)
    app.exception_handler(HTTPException)(_refuse)
    app.exception_handler(RequestValidationError)(_not_found)
    return app


@_door.get("/healthz")
async def health() -> Response:
    return PlainTextResponse("ok")


@_door.get("/sign-in")
async def sign_in_page() -> Response:
    return render("sign_in.html", failed=False)


@_door.post("/sign-in")
async def sign_in(request: Request) -> Response:
    form = await read_form(request)
    name, token = (str(form.get(field, "")).strip() for field in ("name", "token"))
    cookie = await request.app.state.access.sign_in(name, token)
    if cookie is None:
        log.warning("a sign-in was refused")
        return render("sign_in.html", 401, failed=True)
    response = RedirectResponse("/", 303)
    secure = request.headers.get("Origin", "").startswith("https:")
    response.set_cookie(COOKIE, cookie, SESSION_SECONDS, httponly=True, secure=secure)
    return response


@_door.post("/sign-out")
async def sign_out(visit: Visiting) -> Response:
    await visit.desk.queue.release(visit.moderator.name)
    await visit.request.app.state.access.sign_out(visit.request.cookies.get(COOKIE, ""))
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(COOKIE)
    return response


async def _guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    try:
        response = await answer(request)
    except ComityError as error:
        log.warning("%s", error)
        response = _problem(503, f"{error}. Go back and try again: a repeat does no harm.")
    except Exception:
        log.exception("a page failed")
        response = _problem(500, "The console failed. Its log says where.")
    response.headers.update(_HEADERS)
    static = request.url.path.startswith("/static/")
    response.headers["Cache-Control"] = "no-cache" if static else "no-store"
    return response


async def _refuse(_: Request, error: HTTPException) -> Response:
    if error.status_code == 401:
        return render("sign_in.html", 401, failed=False)
    return _problem(error.status_code, error.detail)


async def _not_found(_: Request, __: RequestValidationError) -> Response:
    return _problem(404, "The console has no such page.")


def _problem(status: int, cause: str) -> Response:
    return render("problem.html", status, cause=cause)
