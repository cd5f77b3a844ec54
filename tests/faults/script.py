"""Seeded traffic, and what must come of it whatever the order in which it is read.

Traffic goes in rounds. A round's messages are all sent at one moment, an hour after the last
round's, and a round is finished before the next begins. So a sender earns one strike for each
round in which they offend, on whichever partitions and replicas their messages land.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

import orjson

from comity.records import MessageParser
from tests.tiny_model import CRASH, DOUBTFUL, INSULT, MILD, POISON, SCORES

HOUR = 3600
LADDER = ("warn", "mute")
# Few enough that the brake, which depends on batching, stays off.
OFFENDERS = [f"offender{n}" for n in range(15)]
HARMLESS = [f"see you at {hour} then" for hour in range(24)]
PASSED = {0: ("pass", None)}

# The text, the verdicts on it, the revisions that they make, and the strikes and count that stand.
REVIEWS = [
    (INSULT, ["overturn"], [("sanction", "lift")], 0, 0),
    (DOUBTFUL, ["confirm"], [("sanction", "warn")], 1, 1),
    (DOUBTFUL, ["overturn"], [("pass", None)], 0, 0),
    (DOUBTFUL, ["confirm", "overturn"], [("sanction", "warn"), ("sanction", "lift")], 0, 0),
]


@dataclass
class Expected:
    revisions: dict = field(default_factory=dict)
    """For each message, the route and the kind of action of each revision."""
    dead_letters: set = field(default_factory=set)
    strikes: dict = field(default_factory=lambda: defaultdict(set))
    """For each sender, the times of their strikes."""
    insults: dict = field(default_factory=lambda: defaultdict(list))
    """For each sender, each time and amount that goes on their counter of insults."""


class Script:
    def __init__(self, random):
        self.expected = Expected()
        self._random = random
        self._ids = map(str, count())
        self._now = int(time.time()) - 600 * HOUR
        self._unreviewed = []

    def next_round(self):
        """Moves the clock on. Returns the keys and values of verdicts on the last round."""
        self._now += HOUR
        verdicts = [verdict for case in self._unreviewed for verdict in self._review(*case)]
        self._unreviewed = []
        return verdicts

    def messages(self, size):
        """That many keys and values, of every kind, with poison records and a tombstone besides."""
        pick, flagged = self._random.choice, size // 200
        values = [self._offence("hot") for _ in range(2 * flagged)]
        values += [self._offence(pick(OFFENDERS)) for _ in range(flagged)]
        values += [self._message(pick(OFFENDERS), DOUBTFUL, "queue") for _ in range(flagged)]
        values += [self._message(f"mild{next(self._ids)}", MILD, "pass") for _ in range(flagged)]
        values += [self._message("unlucky", text, "queue") for text in (POISON, CRASH)]
        values += [self._for_review(review) for review in REVIEWS]
        values += [self._harmless() for _ in range(size - len(values))]

        name = next(self._ids).encode()
        poison = [b"\xff\0" + name, b'{"id": %s, "text": "no sender"}' % name, b"[" * 9999 + name]
        self.expected.dead_letters.update(poison)
        values += [*poison, None]
        self._random.shuffle(values)
        return [(b"%d" % self._random.randrange(1000), value) for value in values]

    def ghost(self):
        """A message that must never be decided, since it will be aborted or compacted away."""
        return self._encode(f"ghost{next(self._ids)}", "hot", INSULT)

    def _encode(self, name, sender, text):
        return orjson.dumps({"id": name, "sender_id": sender, "text": text, "sent_at": self._now})

    def _harmless(self):
        name = next(self._ids)
        self.expected.revisions[name] = PASSED
        return self._encode(name, f"user{name[-4:]}", self._random.choice(HARMLESS))

    def _message(self, sender, text, route, action=None):
        name = next(self._ids)
        self.expected.revisions[name] = {0: (route, action)}
        if text in SCORES:
            self.expected.insults[sender].append((self._now, SCORES[text]["insult"]))
        return self._encode(name, sender, text)

    def _offence(self, sender):
        strikes = self.expected.strikes[sender]
        strikes.add(self._now)
        return self._message(sender, INSULT, "sanction", LADDER[len(strikes) > 1])

    def _for_review(self, review):
        sender, text = f"reviewed{next(self._ids)}", review[0]
        value = self._offence(sender) if text == INSULT else self._message(sender, text, "queue")
        self._unreviewed.append((MessageParser().parse(value, time.time()), *review[1:]))
        return value

    def _review(self, message, verdicts, revisions, strikes, insults):
        sender, at = message.sender_id, message.sent_at
        self.expected.revisions[message.id] |= dict(enumerate(revisions, 1))
        self.expected.strikes[sender] = {at} if strikes else set()
        self.expected.insults[sender] = [(at, insults)]
        case = {"decision_id": message.decision_id, "sender_id": sender, "moderator": "mo"}
        return [
            (sender.encode(), orjson.dumps(case | {"verdict": kind, "decided_at": self._now + n}))
            for n, kind in enumerate(verdicts)
        ]
