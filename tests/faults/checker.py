"""Compares what came out, in Kafka and in Redis, with what the script says must have."""

import math
from collections import defaultdict
from contextlib import aclosing
from dataclasses import dataclass, field

import msgspec

from comity.kafka.reading import read_topics
from comity.ledger.connection import connect_redis
from comity.ledger.redis import RedisLedger
from comity.policy import load_policy
from comity.records import Action, DeadLetter
from tests.traffic import lag


class Published(msgspec.Struct, frozen=True, gc=False):
    """What every repeat of a decision must have in common."""

    message_id: str
    decision_id: str
    revision: int
    route: str
    action: Action | None = None


@dataclass
class Observed:
    decisions: set = field(default_factory=set)
    repeats: int = 0
    misrouted: list = field(default_factory=list)
    dead_letters: set = field(default_factory=set)
    histories: dict = field(default_factory=dict)
    lag: int = 0


async def observe(settings, expected):
    seen = Observed(lag=await lag(settings))
    routes = settings.topics.by_route()
    topics = [*routes.values(), settings.topics.dead_letter]
    decode = msgspec.json.Decoder(Published).decode
    async with aclosing(read_topics(settings, topics, stop_at_end=True)) as batches:
        async for batch in batches:
            for record in batch:
                if record.value is None:  # A fault's probe.
                    continue
                if record.topic == settings.topics.dead_letter:
                    letter = msgspec.json.decode(record.value, type=DeadLetter)
                    seen.dead_letters.add(letter.original)
                    continue
                decision = decode(record.value)
                seen.repeats += decision in seen.decisions
                seen.decisions.add(decision)
                if record.topic != routes[decision.route]:
                    seen.misrouted.append(decision.message_id)
    async with connect_redis(settings) as redis:
        ledger = RedisLedger(redis, settings, load_policy(None))
        accounts = await ledger.read(dict.fromkeys(expected.insults, ()))
    seen.histories = {sender: account.history for sender, account in accounts.items()}
    return seen


def compare(expected, seen):
    """Each promise that was broken, with the messages or senders that show it."""
    broken = defaultdict(list)
    published = set()
    for one in seen.decisions:
        revisions = expected.revisions.get(one.message_id)
        if revisions is None:
            broken["decided but never sent"].append(one.message_id)
        elif (one.message_id, one.revision) in published:
            broken["repeats differ"].append(one.message_id)
        elif revisions.get(one.revision) != (one.route, one.action and one.action.kind):
            broken["wrong outcome"].append(one.message_id)
        published.add((one.message_id, one.revision))

    # Two verdicts in one batch may publish only the later one's revision.
    broken["lost"] = [
        name
        for name, revisions in expected.revisions.items()
        if (name, 0) not in published or (name, max(revisions)) not in published
    ]
    broken["on the wrong topic"] = seen.misrouted
    broken["wrong dead letters"] = [one[:40] for one in expected.dead_letters ^ seen.dead_letters]
    broken["lag"] = [seen.lag] if seen.lag else []

    half_life = load_policy(None).context.half_life
    for sender, insults in expected.insults.items():
        history = seen.histories[sender]
        if sorted(strike.at for strike in history.strikes) != sorted(expected.strikes[sender]):
            broken["wrong strikes"].append(sender)
        last = max(at for at, _ in insults)
        count = sum(amount * 0.5 ** ((last - at) / half_life) for at, amount in insults)
        if not math.isclose(history.counters.get("insult", 0), count, abs_tol=0.01):
            broken["wrong counter"].append(sender)
    return {promise: cases for promise, cases in broken.items() if cases}
