"""Verdicts as training rows. They are made from the ledger each time, so erasure covers them."""

from typing import Any

from comity.ledger.connection import connect_redis
from comity.ledger.redis import RedisLedger
from comity.policy import Remembered, load_policy
from comity.policy.decide import SELF_HARM
from comity.records import FORMAT, latest_correction, moment
from comity.settings import Settings


def training_row(remembered: Remembered) -> dict[str, Any] | None:
    """What the latest verdict says of the text. A label that it says nothing of is left out."""
    first, verdicts = remembered.first, remembered.verdicts
    if not (first.text and verdicts) or verdicts[-1].verdict == "appeal":
        return None
    verdict = verdicts[-1]
    given = latest_correction(verdicts, verdict.verdict)
    if given or verdict.verdict == "overturn":
        labels = {label: int(label in given) for label in first.scores}
    elif first.has_reason(SELF_HARM.code):  # Such a `confirm` only closes the case.
        return None
    else:
        labels = dict.fromkeys(first.flagged_labels, 1)
    if not labels:
        return None
    return {
        "format": FORMAT,
        "decision_id": first.decision_id,
        "sender_id": first.sender_id,
        "judged_at": moment(verdict.decided_at).isoformat(),
        "lang": first.lang,
        "labels": labels,
        "text": first.text,
    }


async def export_rows(settings: Settings, now: float) -> list[dict[str, Any]]:
    """The last `remember_days` of verdicts. Of older ones, only the sanctions are remembered."""
    since = now - settings.remember_days * 86_400
    rows = {}
    async with connect_redis(settings) as redis:
        async for remembered in RedisLedger(
            redis, settings, load_policy(settings.policy)
        ).everything():
            if (row := training_row(remembered)) and remembered.verdicts[-1].decided_at >= since:
                rows[row["decision_id"]] = row
    return sorted(rows.values(), key=lambda row: (row["judged_at"], row["decision_id"]))
