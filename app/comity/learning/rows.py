"""Verdicts as training rows. They are made from the ledger each time, so erasure covers them."""

from collections.abc import AsyncIterator
from typing import Any

from msgspec.json import decode

from comity.ledger.connection import RedisConnection, connect_redis
from comity.policy import Remembered
from comity.policy.decide import SELF_HARM
from comity.records import FORMAT, Decision, moment
from comity.settings import Settings

_KEYS_PER_READ = 1000


def flagged_labels(decision: Decision) -> list[str]:
    """The labels whose rules fired."""
    fired = [reason.code.partition(":")[2] for reason in decision.reasons or ()]
    return [*filter(None, fired)] or decision.labels


def training_row(remembered: Remembered) -> dict[str, Any] | None:
    """What the latest verdict says of the text. A label that it says nothing of is left out."""
    first, verdicts = remembered.first, remembered.verdicts
    if not (first.text and verdicts) or verdicts[-1].verdict == "appeal":
        return None
    verdict = verdicts[-1]
    corrections = [one.labels for one in verdicts if one.labels and one.verdict == verdict.verdict]
    if corrections or verdict.verdict == "overturn":
        given = corrections[-1] if corrections else []
        labels = {label: int(label in given) for label in first.scores}
    elif first.has_reason(SELF_HARM.code):  # Such a `confirm` only closes the case.
        return None
    else:
        labels = dict.fromkeys(flagged_labels(first), 1)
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
        async for remembered in _all_remembered(redis, settings):
            if (row := training_row(remembered)) and remembered.verdicts[-1].decided_at >= since:
                rows[row["decision_id"]] = row
    return sorted(rows.values(), key=lambda row: (row["judged_at"], row["decision_id"]))


async def _all_remembered(redis: RedisConnection, settings: Settings) -> AsyncIterator[Remembered]:
    """In no set order, and some perhaps twice."""
    pattern = f"{settings.key_prefix}:{{*}}:decision:*"
    keys = [key async for key in redis.client.scan_iter(pattern, _KEYS_PER_READ)]
    for start in range(0, len(keys), _KEYS_PER_READ):
        for stored in await redis.run(
            [("GET", key) for key in keys[start : start + _KEYS_PER_READ]]
        ):
            if stored:
                yield decode(stored, type=Remembered)
