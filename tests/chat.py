"""A judge with the tiny model, a fixed policy and a clock that the test moves."""

from itertools import count

from comity.judge import Judge
from comity.ledger import MemoryLedger
from comity.policy import load_policy
from comity.records import MessageParser, Verdict

START = 1_800_000_000.0
MINUTE, HOUR, DAY = 60, 3600, 86_400

# Its own numbers, so that tuning the default policy changes no test of the rules.
POLICY = """
[labels]
threat = { queue = 0.4, sanction = 0.9, weight = 1.0, severe = true }
identity_hate = { queue = 0.5, sanction = 0.9, weight = 0.9, severe = true }
insult = { nudge = 0.3, queue = 0.5, sanction = 0.9, weight = 0.6 }
toxic = { nudge = 0.3, queue = 0.5 }
obscene = { queue = 0.8, weight = 0.2, swearing = true }
[context]
half_life = "3d"
odds_per_point = 0.25
odds_per_strike = 0.5
max_odds = 3
hounding_odds = 2
spraying_odds = 2
"""


def policy_with(folder, extra=""):
    (folder / "policy.toml").write_text(POLICY + extra)
    return load_policy(folder / "policy.toml")


class Chat:
    def __init__(self, tagger, policy, ledger=None):
        self.now = START
        self.tagger, self.policy, self.ledger = tagger, policy, ledger or MemoryLedger(policy)
        self.judge = Judge(tagger, policy, self.ledger, context_messages=2, clock=lambda: self.now)
        self._ids = count()

    def message(self, text, sender="sam", to=None, **fields):
        event = {"id": next(self._ids), "sender_id": sender, "recipient_id": to, "text": text}
        return MessageParser().parse_fields(event | fields, self.now)

    def scores(self, messages):
        return self.tagger.score(self.tagger.prepare([message.text for message in messages]))

    async def decide(self, *messages):
        return await self.judge.decide(messages, self.scores(messages))

    async def say(self, text, sender="sam", *, after=0, **fields):
        self.now += after
        return (await self.decide(self.message(text, sender, **fields)))[0]

    async def rule(self, verdict, decision, *, after=1, **fields):
        self.now += after
        fields = {"moderator": "mo", "decided_at": self.now} | fields
        given = Verdict(decision.decision_id, decision.sender_id, verdict=verdict, **fields)
        return (await self.judge.review([given]))[0]

    async def standing(self, sender="sam"):
        return (await self.ledger.read({sender: ()}))[sender].history.standing(self.policy)


def codes(decision):
    return [reason.code for reason in decision.reasons]
