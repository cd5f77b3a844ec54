"""Reads histories, asks the policy, and records what it said."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from comity.judge.conversations import Conversations, Line
from comity.judge.drafting import Drafter, gather_evidence
from comity.judge.traffic import Traffic
from comity.ledger import Account, Ledger
from comity.policy import (
    Evidence,
    Outcome,
    Policy,
    after_report,
    apply_verdict,
    decide,
    decide_erased,
    report,
)
from comity.records import BadRecord, Decision, EarlierMessage, Message, Verdict, moment
from comity.tagger.tagger import Scores, Tagger

ResultT = TypeVar("ResultT")
Accounts = Mapping[str, Account]


class _Subject(NamedTuple):
    """A decision, and the other people whose histories bear on it."""

    sender_id: str
    decision_id: str
    others: Sequence[str] = ()

    @classmethod
    def of(cls, message: Message, before: Iterable[Line] = ()) -> "_Subject":
        others = [sender_id for sender_id, *_ in before]
        if message.recipient_id:
            others.append(message.recipient_id)
        return cls(message.sender_id, message.decision_id, others)


class Judge:
    """A decision at or over the floor is in the ledger before it is returned."""

    def __init__(
        self,
        tagger: Tagger,
        policy: Policy,
        ledger: Ledger,
        *,
        context_messages: int = 0,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.policy = policy
        self.traffic = Traffic(ledger, policy)
        self.conversations = Conversations(context_messages)
        self._drafter = Drafter(tagger, policy)
        self._ledger = ledger
        self._clock = clock

    async def decide(self, messages: Sequence[Message], scores: Scores) -> list[Decision]:
        """One decision for each message, however they are batched. Give it one batch at a time."""
        now = self._clock()
        decisions, cases = self._drafter.draft(messages, scores, now)
        before = self.conversations.follow(messages, cases, now)

        def decide_one(row: int, accounts: Accounts) -> Decision:
            message = messages[row]
            account = accounts[message.sender_id]
            if account.history.erases(message):
                return decide_erased(cases[row], self.policy)
            known = account.decisions.get(message.decision_id)
            if not (known and known.is_judged):
                outcome = self._ask_policy(cases[row], accounts, self.traffic.braking(ahead=row))
                account.record(after_report(outcome, known.first) if known else outcome)
                if outcome.earned_sanction:
                    self.traffic.earned_sanction(message.sender_id)
            latest = account.decisions[message.decision_id].latest
            return _with_context(latest, before.get(row, ()), accounts)

        if cases:
            await self.traffic.share(now)
            subjects = {row: _Subject.of(messages[row], before.get(row, ())) for row in cases}
            for row, decision in (await self._settle(subjects, decide_one, now)).items():
                decisions[row] = decision
        self.traffic.count(len(messages))
        return decisions

    async def advise(self, messages: Sequence[Message], scores: Scores) -> list[Decision]:
        """What each message would get if it were sent now, by itself. Nothing is written."""
        decisions, cases = self._drafter.draft(messages, scores, self._clock())
        if cases:
            accounts = await self._read(_Subject.of(messages[row]) for row in cases)
            for row, evidence in cases.items():
                decisions[row] = self._ask_policy(evidence, accounts, False).remembered.first
        return decisions

    async def review(self, verdicts: Sequence[Verdict]) -> list[Decision | BadRecord | None]:
        """For each verdict: the revision to publish, why it is unusable, or nothing to say."""
        now = self._clock()

        def review_one(row: int, accounts: Accounts) -> Decision | BadRecord | None:
            verdict = verdicts[row]
            account = accounts[verdict.sender_id]
            if account.history.erased(verdict.decided_at):
                return None
            known = account.decisions.get(verdict.decision_id)
            if known is None:
                return BadRecord("no such decision is remembered for this sender")
            if outcome := apply_verdict(verdict, known, account.history, now, self.policy):
                account.record(outcome)
            # Even for a repeat: the first try may have died before it published.
            return account.decisions[verdict.decision_id].revised

        subjects = {row: _Subject(v.sender_id, v.decision_id) for row, v in enumerate(verdicts)}
        results = await self._settle(subjects, review_one, now)
        return [results[row] for row in subjects]

    async def report(self, message: Message, scores: Scores) -> Decision | None:
        """Queue a message on its recipient's word. Returns its latest revision, unless erased."""
        now = self._clock()
        (passed,), _ = self._drafter.draft([message], scores, now)
        evidence = gather_evidence(message, passed, scores, 0)

        def report_one(_: int, accounts: Accounts) -> Decision | None:
            account = accounts[message.sender_id]
            if account.history.erases(message):
                return None
            known = account.decisions.get(message.decision_id)
            if outcome := report(evidence, known, account.history, self.policy):
                account.record(outcome)
            return account.decisions[message.decision_id].latest

        return (await self._settle({0: _Subject.of(message)}, report_one, now))[0]

    def _ask_policy(self, evidence: Evidence, accounts: Accounts, braking: bool) -> Outcome:
        message = evidence.message
        history = accounts[message.sender_id].history
        other_party = accounts[message.recipient_id].history if message.recipient_id else None
        return decide(evidence, history, other_party, self.policy, braking=braking)

    async def _settle(
        self, subjects: Mapping[int, _Subject], step: Callable[[int, Accounts], ResultT], now: float
    ) -> dict[int, ResultT]:
        """Read, take each step in order, write; and again for senders that a replica changed."""
        results = {}
        while subjects:
            accounts = await self._read(subjects.values())
            for row in subjects:
                results[row] = step(row, accounts)
            changed = [account for account in accounts.values() if account.changed]
            conflicts = await self._ledger.write(changed, now)
            subjects = {row: s for row, s in subjects.items() if s.sender_id in conflicts}
        return results

    async def _read(self, subjects: Iterable[_Subject]) -> Accounts:
        wanted: defaultdict[str, set[str]] = defaultdict(set)
        for subject in subjects:
            wanted[subject.sender_id].add(subject.decision_id)
            for other in subject.others:
                wanted.setdefault(other, set())
        return await self._ledger.read(wanted)


def _with_context(decision: Decision, before: Iterable[Line], accounts: Accounts) -> Decision:
    if decision.route == "pass":
        return decision
    context = [
        EarlierMessage(sender_id, moment(sent_at), text)
        for sender_id, _, sent_at, text in before
        if not accounts[sender_id].history.erased(sent_at)
    ]
    return replace(decision, context=context or None)
