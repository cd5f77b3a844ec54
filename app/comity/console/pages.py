"""The pages and forms for moderators. Each takes a `Visit`, which only a known one can make."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response

from comity.console.cases import foresee
from comity.console.context import read_context
from comity.console.desk import Choice, Seen, verdict_on
from comity.console.figures import DAYS, read_figures
from comity.console.filing import read_items
from comity.console.privacy import read_views, record_view
from comity.console.visit import Visit, Visiting
from comity.console.wording import transcript

_CASES_LISTED = 25
_TIMELINE_PAGE = 50
_VIEWS_LISTED = 20

router = APIRouter()


@router.get("/")
async def queue_page(visit: Visiting) -> Response:
    queue, among = visit.desk.queue, visit.among
    filters = [among, *await queue.filters()]
    return visit.page(
        "queue.html",
        cases=await queue.worst(among, _CASES_LISTED),
        waiting=await queue.length(among),
        holders=await queue.holders(visit.now),
        labels=sorted({one.label for one in filters if one.label}),
        languages=sorted({one.lang for one in filters if one.lang}),
    )


@router.post("/next")
async def take_next(visit: Visiting) -> Response:
    return await _move_on(visit)


@router.get("/cases/{case_id}")
async def case_page(case_id: str, visit: Visiting) -> Response:
    desk, store, now = visit.desk, visit.desk.store, visit.now
    opened = await desk.open(case_id)
    if opened is None:
        return visit.go("/", done="closed")
    case, items, history = opened
    await record_view(store, visit.moderator.name, case.sender_id, case.id, now)
    contexts = await read_context(store, [item.decision.decision_id for item in items])
    return visit.page(
        "case.html",
        case=case,
        turns=transcript(items, contexts if store.settings.context_messages else [()] * len(items)),
        worst=max(items, key=lambda item: item.decision.priority or 0),
        suggested=foresee(items, history, now, store.policy),
        history=history,
        standing=history.aged_to(now, store.policy).standing(store.policy),
        holder=(await desk.queue.holders(now)).get(case.id),
        waiting=await desk.queue.length(visit.among),
    )


@router.post("/cases/{case_id}/claim")
async def claim(case_id: str, visit: Visiting) -> Response:
    if await visit.desk.queue.claim(visit.moderator.name, case_id, visit.now):
        return visit.go(f"/cases/{case_id}")
    return visit.go("/", done="taken")


@router.post("/cases/{case_id}/skip")
async def skip(case_id: str, visit: Visiting) -> Response:
    if await visit.desk.queue.case(case_id):
        await visit.desk.queue.skip(visit.moderator.name, case_id, visit.now)
    return await _move_on(visit, done="skip")


@router.post("/cases/{case_id}/{choice}")
async def decide(case_id: str, choice: Choice, visit: Visiting) -> Response:
    desk, name = visit.desk, visit.moderator.name
    case = await desk.queue.case(case_id)
    if case is None or not await desk.decide(name, case_id, choice, _seen(visit), visit.note):
        return visit.go("/", done="taken")
    return await _move_on(visit, done=choice, last=case.sender_id)


@router.get("/sender")
async def sender_page(
    visit: Visiting,
    sender_id: Annotated[str, Query(alias="id", min_length=1, max_length=512)],
    page: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    store, policy = visit.desk.store, visit.desk.store.policy
    _, history = await visit.desk.look_up(sender_id, ())
    flagged = [one for one in await store.ledger.decisions(sender_id) if one.first.route != "pass"]
    flagged.sort(key=lambda one: one.first.sent_at, reverse=True)
    if flagged:
        await record_view(store, visit.moderator.name, sender_id, None, visit.now)
    start, end = page * _TIMELINE_PAGE, (page + 1) * _TIMELINE_PAGE
    return visit.page(
        "sender.html",
        sender_id=sender_id,
        history=history,
        standing=history.aged_to(visit.now, policy).standing(policy),
        items=(await read_items(store, flagged[start:end]))[::-1],
        older_page=page + 1 if len(flagged) > end else None,
        views=await read_views(store, sender_id, _VIEWS_LISTED),
    )


@router.post("/sender/{kind}")
async def judge_again(
    kind: Literal["confirm", "overturn"],
    visit: Visiting,
    sender_id: Annotated[str, Query(alias="id")],
) -> Response:
    seen = _seen(visit)
    items, _ = await visit.desk.look_up(sender_id, [*seen])
    verdicts = [
        verdict_on(item, visit.moderator.name, kind, None, visit.note)
        for item in items
        if item.decision.revision == seen[item.decision.decision_id].revision and item.allows(kind)
    ]
    await visit.desk.give(verdicts)
    return visit.go("/sender", id=sender_id, done="sent" if verdicts else "changed")


@router.get("/overview")
async def overview_page(visit: Visiting) -> Response:
    queue = visit.desk.queue
    return visit.page(
        "overview.html",
        backlog=await queue.length(),
        oldest=await queue.oldest(),
        figures=await read_figures(visit.desk.store, visit.now),
        days=DAYS,
    )


async def _move_on(visit: Visit, **notice: str) -> Response:
    case_id = await visit.desk.take_next(visit.moderator.name, visit.among)
    if case_id is None:
        return visit.go("/", **(notice or {"done": "none"}))
    return visit.go(f"/cases/{case_id}", **notice)


def _seen(visit: Visit) -> dict[str, Seen]:
    """A form lists each message as `seen=ID:REVISION`, and its ticked labels as `labels:ID`."""
    seen = {}
    for entry in visit.form.getlist("seen"):
        decision_id, _, revision = str(entry).partition(":")
        if not (revision.isdecimal() and len(revision) < 10):
            raise HTTPException(400, "That form is not one of the console's.")
        labels = [str(label) for label in visit.form.getlist(f"labels:{decision_id}")]
        seen[decision_id] = Seen(int(revision), labels)
    return seen
