"""How well the model and policy do on a labelled stream, with history and without.

    python -m bench.outcomes STREAM

Each message needs `truth.toxic` and `truth.lang`. A sender is abusive if at least three of their
messages are toxic, and innocent if none is.
"""

import asyncio
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import orjson

from comity.files.messages import read_messages
from comity.judge import load_tagger
from comity.judge.replay import replay
from comity.policy import Policy, load_policy
from comity.records import Decision
from comity.settings import load_settings

_MIN_ORDINARY_MESSAGES = 50


def without_history(policy: Policy) -> Policy:
    context = policy.context.model_copy(update={"max_odds": 1, "shared_swearing_odds": 1})
    return Policy.model_construct(
        **{name: getattr(policy, name) for name in Policy.model_fields} | {"context": context}
    )


def measure(decisions: Sequence[Decision], truths: Sequence[dict[str, Any]]) -> dict[str, str]:
    toxic = [d for d, truth in zip(decisions, truths, strict=True) if truth["toxic"] >= 0.5]
    others = [(d, t["lang"]) for d, t in zip(decisions, truths, strict=True) if t["toxic"] < 0.5]
    right = [d for d in toxic if d.route == "sanction"]
    wrong = [d for d, _ in others if d.route == "sanction"]
    spoken = Counter(lang for _, lang in others)
    alarms = Counter(lang for d, lang in others if d.route != "pass")
    common = [lang for lang in spoken if spoken[lang] >= _MIN_ORDINARY_MESSAGES]
    worst = max(common, key=lambda lang: alarms[lang] / spoken[lang])

    offences = Counter(d.sender_id for d in toxic)
    abusive = {sender for sender, count in offences.items() if count >= 3}
    innocent = {d.sender_id for d in decisions} - offences.keys()
    sanctioned = {d.sender_id for d in right + wrong}
    flagged = {d.sender_id for d in decisions if d.route != "pass"}
    return {
        "Toxic messages sanctioned": _share(len(right), len(toxic)),
        "Sanctions that are right": _share(len(right), len(right) + len(wrong)),
        "Toxic messages queued or sanctioned": _share(
            sum(d.route != "pass" for d in toxic), len(toxic)
        ),
        "Other messages queued or sanctioned": _share(alarms.total(), len(others)),
        "The same, in the worst language": f"{worst}: {_share(alarms[worst], spoken[worst])}",
        "Abusive senders sanctioned": _share(len(abusive & sanctioned), len(abusive)),
        "Abusive senders queued or sanctioned": _share(len(abusive & flagged), len(abusive)),
        "Innocent senders sanctioned": _share(len(innocent & sanctioned), len(innocent)),
    }


def _share(part: int, whole: int) -> str:
    return f"{part / max(whole, 1):.2%} ({part:,} of {whole:,})"


async def main(path: str) -> None:
    settings = load_settings()
    policy = load_policy(settings.policy)
    rows = [row for row in read_messages(path, settings.fields) if row.message]
    truths = [orjson.loads(row.value)["truth"] for row in rows]
    policies, messages = [policy, without_history(policy)], [row.message for row in rows]
    batches = [
        batch async for batch in replay(messages, load_tagger(settings, policy), policies, 0)
    ]
    ours, forgetful = (measure([d for b in batches for d in b[n]], truths) for n in range(2))
    print("| Measure | With history | Without |\n|---|---|---|")
    for name in ours:
        print(f"| {name} | {ours[name]} | {forgetful[name]} |")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
