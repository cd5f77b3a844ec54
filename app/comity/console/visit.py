"""One request: who made it, what its form says, and the page or redirect that answers it."""

import time
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode

from fastapi import Depends, HTTPException, Request
from fastapi.datastructures import FormData
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from comity.console import wording
from comity.console.access import COOKIE, Access, Moderator, matches
from comity.console.cases import UNKNOWN_LANGUAGE
from comity.console.desk import Desk, offered_labels, ticked_at_first
from comity.console.queue import Filter
from comity.records import moment
from comity.serving import BodyTooLarge, BodyUnfinished, read_body

MAX_FORM_BYTES = 256 * 1024
MAX_NOTE_CHARACTERS = 2000

_templates = Environment(
    loader=PackageLoader("comity.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "duration": wording.duration,
    "measure": wording.measure,
    "rule": wording.rule,
    "moment": moment,
    "offered": offered_labels,
    "ticked": ticked_at_first,
    "language": lambda code: "unknown" if code == UNKNOWN_LANGUAGE else code,
}
_templates.globals |= {
    "KINDS": wording.KINDS,
    "ACTIONS": wording.ACTIONS,
    "MAX_NOTE_CHARACTERS": MAX_NOTE_CHARACTERS,
}


def render(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(values), status)


async def read_form(request: Request) -> FormData:
    """Refuses a form that a browser says came from another site."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    # Over plain HTTP, browsers send only the origin.
    foreign = origin and origin.partition("://")[2] != request.headers.get("Host")
    if (site != "same-origin") if site else foreign:
        raise HTTPException(403, "That form came from another site, so nothing was done.")
    length = request.headers.get("Content-Length", "").encode()
    try:
        body = await read_body(request.receive, length, MAX_FORM_BYTES)
    except BodyTooLarge:
        raise HTTPException(413, f"A form can be at most {MAX_FORM_BYTES // 1024} KiB.") from None
    except BodyUnfinished:
        raise HTTPException(408, "The form did not arrive whole, so nothing was done.") from None
    return FormData([*parse_qsl(body.decode(errors="replace"))])


@dataclass(frozen=True)
class Visit:
    """A request from a known moderator. Its filter travels in the query, from page to page."""

    request: Request
    moderator: Moderator
    form: FormData
    now: float

    @property
    def desk(self) -> Desk:
        desk: Desk = self.request.app.state.desk
        return desk

    @property
    def among(self) -> Filter:
        return Filter(*(self.request.query_params.get(name, "") for name in Filter._fields))

    @property
    def note(self) -> str:
        note = self.field("note").strip()
        if len(note) > MAX_NOTE_CHARACTERS:
            raise HTTPException(413, f"A note can be at most {MAX_NOTE_CHARACTERS} characters.")
        return note

    def field(self, name: str) -> str:
        return str(self.form.get(name, ""))

    def link(self, path: str, **query: object) -> str:
        given = {name: value for name, value in (self.among._asdict() | query).items() if value}
        return f"{path}?{urlencode(given)}" if given else path

    def go(self, path: str, **query: object) -> RedirectResponse:
        return RedirectResponse(self.link(path, **query), 303)

    def page(self, template: str, **values: Any) -> HTMLResponse:
        query, cookies = self.request.query_params, self.request.cookies
        return render(
            template,
            visit=self,
            notice=wording.NOTICES.get(query.get("done", "")),
            last_sender=query.get("last"),
            masked=cookies.get("comity_mask") == "on",
            signed_in=COOKIE in cookies,
            **values,
        )


async def _visit(request: Request) -> Visit:
    access: Access = request.app.state.access
    moderator = await access.identify(request.headers, request.cookies.get(COOKIE, ""))
    if moderator is None:
        raise HTTPException(401)
    form = FormData()
    if request.method == "POST":
        form = await read_form(request)
        if not matches(str(form.get("form_token", "")), moderator.form_token):
            raise HTTPException(403, "That form is out of date, so nothing was done. Reload it.")
    return Visit(request, moderator, form, time.time())


Visiting = Annotated[Visit, Depends(_visit)]
